"""Nested columns as keys."""

from meanfold.keys.cross import Combination
from meanfold.keys.key import Key, Naming


class Hierarchy(Combination):
    """Columns from coarse to fine, each shrunk toward the one before it.

    A level is its whole path, so two towns of one name in two states differ. An unseen level gets
    its parent's value. Each column is replaced by its own encoding.

    Examples
    --------
    >>> import meanfold as mf
    >>> train = [["OR", "Salem"], ["OR", "Bend"], ["MA", "Salem"]]
    >>> encoder = mf.TargetEncoder(mf.Hierarchy(0, 1), smooth=0).fit(train, [10.0, 20.0, 90.0])
    >>> encoder.transform([["OR", "Salem"], ["OR", "Eugene"]])
    array([[15., 10.],
           [15., 15.]])
    """

    def resolve(self, name_of: Naming) -> list[Key]:
        members = self.named(name_of)
        return [
            Key(
                members[: depth + 1],
                replaces=None if member.is_derived else member.label,
                parent=members[depth - 1].label if depth else None,
            )
            for depth, member in enumerate(members)
        ]

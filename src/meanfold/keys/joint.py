"""Crossed random effects as a key."""

from dataclasses import dataclass

from meanfold.keys.bins import Bins
from meanfold.keys.cross import Cross, require_members
from meanfold.keys.key import Column, Key, KeySpec, Naming, named_member


@dataclass(frozen=True, init=False, repr=False)
class Joint(KeySpec):
    """One score from several columns, in which each is corrected for the others.

    The score is the prior plus one shrunk effect per column, fitted together by backfitting and
    again in every fold. A film that only harsh critics rated is no longer taken for a bad one. The
    output is appended as ``a_b_joint``. For classes it is on the scale of a probability but, being
    a sum, can leave [0, 1].

    Parameters
    ----------
    *members : column, Bins or Cross
    name : str, optional
        In place of ``a_b_joint``.

    Examples
    --------
    >>> import meanfold as mf
    >>> train = [["kind", "A"], ["kind", "B"], ["harsh", "A"]]
    >>> encoder = mf.TargetEncoder(mf.Joint(0, 1), smooth=0).fit(train, [4.0, 5.0, 1.0])
    >>> round(encoder.transform([["harsh", "B"]])[0, -1], 2)
    2.0
    """

    members: tuple[Column | Bins | Cross, ...]
    name: str | None

    def __init__(self, *members: Column | Bins | Cross, name: str | None = None) -> None:
        object.__setattr__(self, "members", members)
        object.__setattr__(self, "name", name)
        require_members(self, members, Bins | Cross)

    def __repr__(self) -> str:
        named = [f"name={self.name!r}"] if self.name else []
        return f"Joint({', '.join([*map(repr, self.members), *named])})"

    def resolve(self, name_of: Naming) -> list[Key]:
        parts = tuple(
            Key(each.named(name_of) if isinstance(each, Cross) else (named_member(each, name_of),))
            for each in self.members
        )
        members = dict.fromkeys(member for part in parts for member in part.members)
        return [Key(tuple(members), parts=parts, alias=self.name)]

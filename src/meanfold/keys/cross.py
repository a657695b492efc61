"""`Cross`, and what it shares with the other specs that take several members."""

from dataclasses import dataclass
from types import UnionType

from meanfold.errors import ParameterError
from meanfold.keys.columns import Column, Naming
from meanfold.keys.key import Key, KeyMaker
from meanfold.keys.member import KeySpec, Member, as_member


def require_members(spec: KeySpec, members: tuple[object, ...], allowed: type | UnionType) -> None:
    """Refuse ``members`` unless they are two or more different columns or ``allowed`` specs."""
    not_columns = [member for member in members if isinstance(member, list | tuple | KeySpec)]
    are_allowed = all(isinstance(member, allowed) for member in not_columns)
    if not are_allowed or len(members) < 2 or len(set(members)) < len(members):
        raise ParameterError(
            "{spec} needs two or more different columns or Bins, one per argument.",
            "Write it as in {name}('state', 'city').",
            parameter="keys",
            spec=repr(spec),
            name=type(spec).__name__,
        )


@dataclass(frozen=True, init=False, repr=False)
class Combination(KeyMaker):
    """The base of `Cross` and `Hierarchy`, whose levels are combinations of their members'."""

    members: tuple[Column | Member, ...]

    def __init__(self, *members: Column | Member) -> None:
        object.__setattr__(self, "members", members)
        require_members(self, members, Member)

    def named(self, name_of: Naming) -> tuple[Member, ...]:
        """The members, with their columns given by name."""
        return tuple(as_member(member).named(name_of) for member in self.members)


@dataclass(frozen=True, init=False, repr=False)
class Cross(Combination):
    """The combination of several columns as one key, for effects that neither has alone.

    Inside a list of keys, a tuple means the same. The outputs are appended.

    Parameters
    ----------
    *members : columns or keys
        Two or more columns, `Bins`, `OptimalBins` or `Calendar` parts.
    name : str, optional
        The name of the output, in place of ``a_x_b``.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"plan": ["free", "paid"] * 2, "os": ["ios", "ios", "web", "web"]})
    >>> encoder = mf.TargetEncoder(mf.Cross("plan", "os"), smooth=0).fit(train, [0, 1, 1, 0])
    >>> encoder.transform_one({"plan": "paid", "os": "ios"})
    {'plan_x_os': 1.0}
    """

    name: str | None = None

    def __init__(self, *members: Column | Member, name: str | None = None) -> None:
        object.__setattr__(self, "name", name)
        super().__init__(*members)

    def resolve(self, name_of: Naming) -> list[Key]:
        return [Key(self.named(name_of), alias=self.name)]

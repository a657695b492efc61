"""The specs that combine several members: `Cross`, `Hierarchy` and `Joint`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import UnionType
from typing import Self

from meanfold.errors import ParameterError
from meanfold.keys.columns import Column, Naming
from meanfold.keys.key import Key, KeyMaker, ScoreKey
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


# A hierarchy resolves to one key for each depth


class Hierarchy(Combination):
    """Nested columns, in which each level is pulled toward its parent instead of the prior.

    A level is its whole path, so two towns of one name in two states differ. An unseen level gets
    its parent's value. Each column is replaced by its own encoding.

    Parameters
    ----------
    *members : columns or keys
        Two or more columns, `Bins` or `Calendar` parts, from the coarsest to the finest.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"state": ["OR", "OR", "MA"], "town": ["Salem", "Bend", "Salem"]})
    >>> encoder = mf.TargetEncoder(mf.Hierarchy("state", "town"), smooth=0)
    >>> encoder.fit(train, [10.5, 20.5, 90.5]).transform_one({"state": "OR", "town": "Eugene"})
    {'state': 15.5, 'town': 15.5}
    """

    def resolve(self, name_of: Naming) -> list[Key]:
        members = self.named(name_of)
        keys = []
        parent = None
        for depth, member in enumerate(members, 1):
            # Bins and parts of dates leave their column in place, as they do outside a hierarchy.
            replaces = None if member.is_derived else member.label
            keys.append(Key(members[:depth], replaces=replaces, parent=parent))
            parent = member.label
        return keys


# A joint score, which statisticians know as crossed random effects
#
# The key is only described here. The memory engine fits its effects, by backfitting.


@dataclass(frozen=True, init=False, repr=False)
class Joint(KeyMaker):
    """One score from several columns, in which each is corrected for the others.

    A film that only harsh critics rated is no longer taken for a bad one. The score is the prior
    plus one smoothed effect for each member, fitted together by backfitting and again in every
    fold. For classes it is on the scale of a probability but, being a sum, can leave [0, 1].

    Parameters
    ----------
    *members : columns or keys
        Two or more columns, `Bins`, `Calendar` parts or crosses.
    name : str, optional
        The name of the output, which is appended, in place of ``a_b_joint``.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> seen = pd.DataFrame({"critic": ["kind", "kind", "harsh"], "film": ["Up", "Jaws", "Up"]})
    >>> encoder = mf.TargetEncoder(mf.Joint("critic", "film"), smooth=0).fit(seen, [3.5, 4.5, 1.5])
    >>> encoder.transform(pd.DataFrame({"critic": ["harsh"], "film": ["Jaws"]})).round(2)
      critic  film  critic_film_joint
    0  harsh  Jaws                2.5
    """

    members: tuple[Column | Member | Cross, ...]
    name: str | None

    def __init__(self, *members: Column | Member | Cross, name: str | None = None) -> None:
        object.__setattr__(self, "members", members)
        object.__setattr__(self, "name", name)
        require_members(self, members, Member | Cross)

    def resolve(self, name_of: Naming) -> list[Key]:
        terms = []
        for term in self.members:
            if isinstance(term, Cross):
                terms.append(term.named(name_of))
            else:
                terms.append((as_member(term).named(name_of),))
        return [JointKey.of(terms, self.name)]


@dataclass(frozen=True)
class JointKey(ScoreKey):
    """What `Joint` resolves to: a score in which a row has one level of each part."""

    terms: tuple[tuple[Member, ...], ...] = ()
    """The members of each part. The field ``members`` lists every one of them once."""

    title = "Joint key"

    @classmethod
    def of(cls, terms: Sequence[tuple[Member, ...]], name: str | None) -> Self:
        """The key that has a part for each of the ``terms``."""
        members = dict.fromkeys(member for term in terms for member in term)
        return cls(tuple(members), alias=name, terms=tuple(terms))

    @cached_property
    def name(self) -> str:
        if self.alias:
            return self.alias
        return "_".join(Key(term).name for term in self.terms) + "_joint"

    @property
    def kind(self) -> str:
        return "joint"

    @cached_property
    def parts(self) -> tuple[Key, ...]:
        return tuple(Key(term, within=self.name) for term in self.terms)

    def with_members(self, change: Callable[[Member], Member]) -> Self:
        terms = tuple(tuple(map(change, term)) for term in self.terms)
        return replace(super().with_members(change), terms=terms)

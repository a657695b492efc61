"""`Joint`: one score from several columns, which statisticians know as crossed random effects.

This module only describes the key. The memory engine fits its effects, by backfitting.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from meanfold.keys.columns import Column, Naming
from meanfold.keys.cross import Cross, require_members
from meanfold.keys.key import Key, KeyMaker, ScoreKey
from meanfold.keys.member import Member, as_member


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

"""A key whose evidence is about a column other than the target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from meanfold.keys.key import Key


@dataclass(frozen=True)
class AggregatedKey(Key):
    """An `Aggregator` has one for each of its keys and each column that it sums up."""

    of: str | None = None
    """Its numbers stand in for the labels. Without it, the rows are only counted."""
    distinct: bool = False
    """Whether that column is the last member instead, so that its values can be counted."""

    @cached_property
    def group(self) -> Key:
        """The key as the user gave it."""
        return Key(self.members[:-1] if self.distinct else self.members)

    @cached_property
    def name(self) -> str:
        return self.alias or (f"{self.stem}_nunique" if self.distinct else self.stem)

    @property
    def stem(self) -> str:
        return self.group.name if self.of is None else f"{self.group.name}_{self.of}"

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(super().renamed(names), of=self.of and names[self.of])


def summed_by(key: Key) -> str | None:
    """The column in which a row needs a value to count for the key, if there is one."""
    return key.of if isinstance(key, AggregatedKey) else None

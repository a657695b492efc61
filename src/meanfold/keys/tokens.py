"""Free text as a key."""

from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.recent_characters import holds_recent
from meanfold.data.texts import Texts
from meanfold.data.values import Kind, describe, kind_of
from meanfold.errors import DataError, MeanfoldError
from meanfold.keys.joint import ScoreKey
from meanfold.keys.key import Column, Columns, Key, KeySpec, Naming
from meanfold.keys.member import Member, Plain
from meanfold.levels import Dictionary

MOST_TEXT_BYTES = 5_000_000
"""The limit for one text, which is more than a long novel. A byte can cost 200 while it is cut."""
FEW_COLUMNS, MOST_EFFECTS = 100, 20_000_000
"""With more target columns than that, the limit for tokens times columns."""


@dataclass(frozen=True, repr=False)
class Tokens(KeySpec):
    """One score from the words of a text and the runs of characters within them.

    It scores text that was never seen, in any script, and ignores case and punctuation. The score
    is the prior plus a smoothed effect for each token, fitted together by ridge regression and
    again in every fold. For classes it is like a probability but, being a sum, can leave [0, 1].

    Parameters
    ----------
    column : str or int
        The name or position of a text column.
    name : str, optional
        The name of the output, which is appended, in place of ``<column>_tokens``.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> ads = pd.DataFrame({"job": ["Senior nurse", "Junior nurse", "Senior cook", "Junior cook"]})
    >>> encoder = mf.TargetEncoder(mf.Tokens("job"), smooth=0.1).fit(ads, [70, 50, 60, 40.5])
    >>> encoder.transform_one({"job": "SENIOR-driver"})
    {'job_tokens': 62.9...}
    """

    column: Column
    name: str | None = field(default=None, kw_only=True)

    def resolve(self, name_of: Naming) -> list[Key]:
        return [TokensKey((Plain(name_of(self.column)),), alias=self.name)]


@dataclass(frozen=True)
class TokensKey(ScoreKey):
    """A score with one part, whose levels are tokens."""

    title = "Tokens key"
    coded_parts = partitions = ()

    @cached_property
    def name(self) -> str:
        return self.alias or f"{self.columns[0]}_tokens"

    @cached_property
    def parts(self) -> tuple["Vocabulary"]:
        return (Vocabulary(self.members, within=self.name),)

    def lacks(self, road: str) -> str | None:
        if not road.startswith(("lazy", "SQL", "ONNX")):
            return None
        return (
            "it cuts text into tokens in Python. Use `transform` on rows in memory, or leave the "
            "key out, as `AutoTargetEncoder(tokens=False)` does"
        )

    def check(self, table: Columns) -> None:
        self.parts[0].as_text(table.example(self.columns[0]))


class Vocabulary(Key):
    """Each token of its one member is a level."""

    coded_parts = partitions = ()

    def levels_for(self, member: Member, values: pa.Array, known: Dictionary) -> pa.Array:
        return Texts.of(self.as_text(values), keep_recent=keeps_recent(known)).tokens

    def as_text(self, column: pa.Array) -> pa.Array:
        if kind_of(column.type) != Kind.TEXT and column.null_count < len(column):
            raise MeanfoldError(
                f"Tokens({self.columns[0]!r}) needs text, but the column holds "
                f"{describe(column.type)}. Convert it, or use it as a plain key."
            )
        return column

    def texts(self, frame: Frame, *, keep_recent: bool = True) -> tuple[Texts, Integers]:
        """The distinct texts, and which of them each row has."""
        distinct, codes = Dictionary.of(self.as_text(frame.column(self.columns[0])))
        values = distinct.values.cast(pa.large_string())
        self.require_short(pc.max(pc.binary_length(values)).as_py() or 0)
        return Texts.of(values, keep_recent=keep_recent), codes

    def require_short(self, n_bytes: int) -> None:
        if n_bytes > MOST_TEXT_BYTES:
            raise DataError(
                "The column {column!r} holds a text of {size:,} bytes, and the limit for cutting "
                "one into tokens is {limit:,}.",
                "Shorten it or leave its row out. A search with `tokens=False` cuts no text.",
                column=self.columns[0],
                size=n_bytes,
                limit=MOST_TEXT_BYTES,
            )

    def require_few_effects(self, n_tokens: int, n_columns: int) -> None:
        """Every token has an effect for every class, however few rows there are."""
        if n_columns > FEW_COLUMNS and n_tokens * n_columns > MOST_EFFECTS:
            raise DataError(
                "The column {column!r} has {tokens:,} tokens, and each needs an effect for each of "
                "{classes:,} classes or targets. With more than {few} of those, the limit is "
                "{limit:,} effects.",
                "Merge the rare classes, or use the column as a plain key.",
                column=self.columns[0],
                tokens=n_tokens,
                classes=n_columns,
                few=FEW_COLUMNS,
                limit=MOST_EFFECTS,
            )


def keeps_recent(tokens: Dictionary) -> bool:
    """Whether new texts keep their recent characters, as they do if the fit has kept any.

    So a file needs no mark of the Python that wrote it. That matters for files of format 2, whose
    fit dropped the characters that its Python did not know.
    """
    return holds_recent(tokens.values)

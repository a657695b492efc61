"""`Tokens`: one score from free text.

`meanfold.data.texts` cuts texts into tokens, and the memory engine fits an effect for each token,
by ridge regression. This module describes the key and holds its limits.
"""

from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.texts import Texts, holds_recent
from meanfold.data.values import Kind, describe, kind_of
from meanfold.errors import DataError
from meanfold.keys.columns import Column, Columns, Naming
from meanfold.keys.key import Key, KeyMaker, ScoreKey
from meanfold.keys.member import Form, Member, Obstacle, Plain
from meanfold.levels import Dictionary

MOST_TEXT_BYTES = 5_000_000
"""The limit for one text, which is more than a long novel.

Each byte can take 200 bytes of memory while the text is cut into tokens.
"""

FEW_COLUMNS = 100
"""Up to this many classes or targets, the number of tokens has no limit."""

MOST_EFFECTS = 20_000_000
"""The limit for tokens times classes or targets, where those are more than `FEW_COLUMNS`."""


@dataclass(frozen=True, repr=False)
class Tokens(KeyMaker):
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
    """What `Tokens` resolves to: a score whose one part is the `Vocabulary` of its column."""

    title = "Tokens key"
    # A row has many tokens, which are not listed row by row: the recipe cuts each distinct text.
    coded_parts = ()
    partitions = ()

    @cached_property
    def name(self) -> str:
        return self.alias or f"{self.columns[0]}_tokens"

    @property
    def kind(self) -> str:
        return "tokens"

    @cached_property
    def parts(self) -> tuple["Vocabulary"]:
        return (Vocabulary(self.members, within=self.name),)

    def lacks(self, form: Form) -> Obstacle:
        return Obstacle(
            "it cuts text into tokens in Python",
            "Use `transform` on rows in memory, or leave the key out, as "
            "`AutoTargetEncoder(tokens=False)` does.",
        )

    def check(self, table: Columns) -> None:
        self.parts[0].as_text(table.example(self.columns[0]))


class Vocabulary(Key):
    """The part of a `TokensKey`, whose table has a level for each token of the training texts."""

    coded_parts = ()
    partitions = ()

    def levels_for(self, member: Member, values: pa.Array, known: Dictionary) -> pa.Array:
        """A text has left all its words, and the pieces of those words."""
        return Texts.of(self.as_text(values), keep_recent=keeps_recent(known)).tokens

    def as_text(self, column: pa.Array) -> pa.Array:
        """Return the column, and refuse it unless it holds text or is all missing."""
        if kind_of(column.type) != Kind.TEXT and column.null_count < len(column):
            raise DataError(
                "Tokens({column!r}) needs text, but the column holds {held}.",
                "Convert it, or use it as a plain key.",
                column=self.columns[0],
                held=describe(column.type),
            )
        return column

    def texts(self, frame: Frame, *, keep_recent: bool = True) -> tuple[Texts, Integers]:
        """The distinct texts of some rows, cut into tokens, and which of them each row has."""
        distinct, codes = Dictionary.of(self.as_text(frame.column(self.columns[0])))
        texts = distinct.values.cast(pa.large_string())
        longest = pc.max(pc.binary_length(texts)).as_py()
        if longest is not None:
            self.require_short(longest)
        return Texts.of(texts, keep_recent=keep_recent), codes

    def require_short(self, n_bytes: int) -> None:
        """Refuse a text that is too long to be cut into tokens."""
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
        """Refuse too large a fit. Each token has an effect for each class, however few the rows."""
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
    """Whether new texts keep the characters that Unicode added lately: if the fit has kept any.

    The fits in files of format 2 dropped the characters that their Python did not know. Asking the
    fitted ``tokens`` keeps those files right, without a mark of the Python that wrote them.
    """
    return holds_recent(tokens.values)

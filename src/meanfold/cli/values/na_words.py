"""``NA``, ``NULL`` and their kin in a key, which pandas reads as missing.

The command reads them alike, so that an encoder meets the same levels in a file and in its frame.
"""

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column, Source, folded
from meanfold.cli.process.terminal import note
from meanfold.cli.values.spelling import TEXT, without

_SPELLINGS = ["NA", "N/A", "n/a", "<NA>", "#N/A", "#N/A N/A", "#NA", "NULL", "null", "None"]
_SPELLINGS += ["NaN", "-NaN", "nan", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"]
NA_WORDS = pa.array(_SPELLINGS, TEXT)
"""The default ``na_values`` of ``pandas.read_csv`` and ``read_excel``."""


def na_rule(source: Source) -> str | None:
    """The option, or else the training file's rule, or else that of the format, if it has one."""
    by_format = "missing" if source.format.family in ("delimited", "workbook") else None
    return source.reading.na or source.settings.na or by_format


def training_text(text: Column) -> Column:
    """A key of the training file, in which the words are missing unless they are to be kept."""
    if na_rule(text.source) != "missing" or not (found := text.map(pc.is_in, NA_WORDS).first()):
        return text
    text.source.settings.na_words[folded(text.name)] = found.cell
    if text.source.reading.na is None:
        note(
            f"{found.text}, which is read as missing, as in pandas. If it is a level, or SQL or "
            "polars will give it to the encoder as text, add --na keep."
        )
    return text.map(without_words, NA_WORDS)


def missing_words(source: Source, levels: pa.Array | None) -> pa.Array:
    """The words that are missing in new rows. A word that is one of the ``levels`` stays so.

    ``levels`` is None for a key that keeps only pieces of its cells, such as items or tokens.
    """
    if na_rule(source) != "missing":
        return NA_WORDS[:0]
    if levels is None:
        # The command may have trained on a format such as JSON, in which the words were text.
        settings = source.settings
        were_text = settings.digest is not None and settings.na is None
        return NA_WORDS[:0] if were_text and source.reading.na is None else NA_WORDS
    known = levels.filter(pc.is_in(levels, NA_WORDS))
    return NA_WORDS.filter(pc.invert(pc.is_in(NA_WORDS, known)))


def without_words(cells: pa.Array, words: pa.Array) -> pa.Array:
    return without(cells, pc.is_in(cells, words))

"""Keys that differ only in spelling: stray spaces, the Unicode form of accents, ``1.0`` for ``1``.

The saved encoder, its SQL and its ONNX model take a level as written, so levels are never trimmed.
A stray spelling is read as the training file's usual one, which gives the clean file's encoder.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.values.kinds import is_guessed
from meanfold.cli.values.na_words import missing_words, without_words
from meanfold.cli.values.spelling import TEXT, as_level, plain, tidy, without

_FEW_ROWS, _FEW_SHARE = 10, 0.05
"""More strays than both are no slips: the rows that Python or SQL meet will have them too."""


def commonest(text: Column, form: Callable[[pa.Array], pa.Array]) -> tuple[pa.Array, pa.Array]:
    """Each distinct cell, and the commonest cell that has the same ``form``."""
    cells, rows = text.distinct()
    table = pa.table({"fewer": -rows, "length": pc.utf8_length(cells), "cell": cells})
    cells = cells.take(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))
    return cells, cells.take(pc.index_in(forms := form(cells), forms))


def training_key(column: Column) -> Column:
    """A key's text, in which each level has its commonest spelling."""
    source, text = column.source, column.map(as_level)
    if not _is_mended(column) or all(tidy(cells).equals(cells) for cells in text.parts()):
        return text
    most = source.rows if source.reading.spaces else max(_FEW_ROWS, _FEW_SHARE * source.rows)
    return _respelled(text, *commonest(text.map(pc.fill_null, ""), tidy), most)


def new_key(column: Column, levels: pa.Array) -> Column:
    """A key's text, in which no level is unseen for its spelling alone."""
    levels, text = levels.cast(TEXT).fill_null(""), column.map(as_level)
    if not _is_mended(column, typed=True):
        return text.map(without_words, missing_words(column.source, levels))
    written, _ = text.map(pc.fill_null, "").distinct()
    unseen = written.filter(pc.invert(pc.is_in(written, levels)))
    if not len(unseen):
        return text
    words = missing_words(column.source, tidy(levels))
    unseen = unseen.filter(pc.invert(pc.is_in(unseen, words)))
    levels = pa.concat_arrays([levels, words])  # so that "NULL " is read as "NULL" is
    near = levels.filter(pc.is_in(plain(levels), plain(unseen))).sort()
    found = pc.coalesce(*(pc.index_in(form(unseen), form(near)) for form in (tidy, plain)))
    return _respelled(text, unseen, near.take(found), column.source.rows).map(without_words, words)


def _is_mended(column: Column, typed: bool = False) -> bool:
    """``typed`` is the answer for numbers and the like, which have no spelling of their own."""
    spaces = column.source.reading.spaces or column.source.settings.spaces
    if not column.is_text:
        return typed and spaces != "keep"
    return spaces == "ignore" if spaces else is_guessed(column)


def _respelled(text: Column, written: pa.Array, levels: pa.Array, most: float) -> Column:
    """Read up to ``most`` cells as the level beside their spelling, where there is one."""
    differs = pc.not_equal(written, levels)
    strays, levels = written.filter(differs), levels.filter(differs)

    def mend(cells: pa.Array) -> pa.Array:
        level = levels.take(pc.index_in(cells.fill_null(""), strays))
        return without(pc.coalesce(level, cells), pc.equal(level, ""))

    if not len(strays) or not (found := text.map(pc.fill_null, "").map(pc.is_in, strays).first()):
        return text
    level = levels.take(pc.index_in(plain(pa.array([found.cell], TEXT)), plain(strays)))[0].as_py()
    likeness = f"{level!r}, which differs only in spelling"
    if found.rows > most:
        raise Refusal(
            f"{found.text}, beside {likeness}. Give --spaces keep if these are different levels, "
            "or --spaces ignore, and tidy the column wherever Python, SQL or ONNX use the encoder."
        )
    note(f"{found.text}, and is read as {likeness}. Python, SQL and ONNX would find it unseen.")
    return text.map(mend)

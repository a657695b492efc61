"""Reading the cells of a key as levels, so that one level is not split by how it is spelled.

Stray spellings differ in spaces, in the Unicode form of accents, or as ``1.0`` does from ``1``. The
saved encoder, its SQL and its ONNX model take a level as written, so levels are never trimmed. A
stray spelling is read as the training file's usual one, which gives the clean file's encoder.

Words such as ``NA`` and ``NULL`` are missing to pandas. The command reads them alike, so that an
encoder meets the same levels in a file and in the frame that pandas makes of it.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.jobs.columns import is_kind_guessed
from meanfold.cli.terminal import note
from meanfold.cli.values.spelling import TEXT, as_level_text, null_where, standard_spelling, tidy
from meanfold.errors import DataError

NA_WORDS = pa.array(
    [
        *("NA", "N/A", "n/a", "<NA>", "#N/A", "#N/A N/A", "#NA", "NULL", "null", "None"),
        *("NaN", "-NaN", "nan", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
    ],
    TEXT,
)
"""The default ``na_values`` of ``pandas.read_csv`` and ``read_excel``."""

_NO_WORDS = NA_WORDS[:0]

# Stray spellings in more rows than both of these are no slips. The rows that Python or SQL meet
# will have them too, and nothing mends them there.
_FEW_STRAY_ROWS = 10
_FEW_STRAY_SHARE = 0.05


def read_training_levels(column: FileColumn) -> FileColumn:
    """Read a key of the training file as text, in which each level has its commonest spelling."""
    return without_na_words(_with_commonest_spellings(column))


def read_new_levels(column: FileColumn, levels: pa.Array) -> FileColumn:
    """Read a key of new rows as text, in which none of ``levels`` is unseen for its spelling."""
    file = column.file
    levels = levels.cast(TEXT).fill_null("")
    text = column.map(as_level_text)
    if not _mends_spellings(column):
        return text.map(without_words, words_for_missing(file, levels))
    written, _ = text.map(pc.fill_null, "").distinct()
    unseen = _not_in(written, levels)
    if not len(unseen):
        return text
    words = words_for_missing(file, tidy(levels))
    unseen = _not_in(unseen, words)
    # The words count as levels here, so that "NULL " is read as "NULL" is.
    usual = _levels_spelled_like(unseen, pa.concat_arrays([levels, words]))
    return _respelled(text, unseen, usual, most_rows=file.n_rows).map(without_words, words)


# Stray spellings


def commonest_spellings(
    text: FileColumn, normalize: Callable[[pa.Array], pa.Array]
) -> tuple[pa.Array, pa.Array]:
    """Return each distinct cell, and beside it the commonest cell that normalizes alike."""
    cells, n_rows = text.distinct()
    ranking = pa.table({"rows": n_rows, "length": pc.utf8_length(cells), "cell": cells})
    order = [("rows", "descending"), ("length", "ascending"), ("cell", "ascending")]
    cells = cells.take(pc.sort_indices(ranking, order))
    normalized = normalize(cells)
    return cells, cells.take(pc.index_in(normalized, normalized))


def _with_commonest_spellings(column: FileColumn) -> FileColumn:
    file = column.file
    text = column.map(as_level_text)
    if not column.is_text or not _mends_spellings(column):
        return text
    if all(tidy(cells).equals(cells) for cells in text.parts()):
        return text
    written, usual = commonest_spellings(text.map(pc.fill_null, ""), tidy)
    if file.reading.spaces == "ignore":
        most_rows: float = file.n_rows
    else:
        most_rows = max(_FEW_STRAY_ROWS, _FEW_STRAY_SHARE * file.n_rows)
    return _respelled(text, written, usual, most_rows=most_rows)


def _mends_spellings(column: FileColumn) -> bool:
    """Tell whether a stray spelling in this column is read as the usual one."""
    rule = column.file.reading.spaces or column.file.settings.spaces
    if rule is not None:
        return rule == "ignore"
    # Text that is declared as text is taken as written. Numbers have no spelling of their own.
    return is_kind_guessed(column) or not column.is_text


def _levels_spelled_like(cells: pa.Array, levels: pa.Array) -> pa.Array:
    """Return for each cell the level that differs from it only in spelling, or else null."""
    similar = levels.filter(pc.is_in(standard_spelling(levels), standard_spelling(cells))).sort()
    by_spaces = pc.index_in(tidy(cells), tidy(similar))
    by_any_spelling = pc.index_in(standard_spelling(cells), standard_spelling(similar))
    return similar.take(pc.coalesce(by_spaces, by_any_spelling))


def _respelled(
    text: FileColumn, written: pa.Array, usual: pa.Array, *, most_rows: float
) -> FileColumn:
    """Read each spelling in ``written`` as the one beside it in ``usual``, where there is one.

    An empty text stands for a missing cell. The file is refused if over ``most_rows`` would change.
    """
    differs = pc.not_equal(written, usual)
    strays = written.filter(differs)
    levels = usual.filter(differs)
    if not len(strays):
        return text
    hit = text.map(pc.fill_null, "").map(pc.is_in, strays).first_hit()
    if hit is None:
        return text

    first_stray = standard_spelling(pa.array([hit.cell], TEXT))
    level = levels.take(pc.index_in(first_stray, standard_spelling(strays)))[0].as_py()
    if hit.n_rows > most_rows:
        raise DataError(
            "{cell}, beside {level!r}, which differs only in spelling.",
            "Give --spaces keep if these are different levels, or --spaces ignore, and tidy the "
            "column wherever Python, SQL or ONNX use the encoder.",
            column=text.name,
            cell=hit.description,
            level=level,
        )
    note(
        f"{hit.description}, and is read as {level!r}, which differs only in spelling. Python, SQL "
        "and ONNX would find it unseen."
    )

    def respell(cells: pa.Array) -> pa.Array:
        replacements = levels.take(pc.index_in(cells.fill_null(""), strays))
        return null_where(pc.coalesce(replacements, cells), pc.equal(replacements, ""))

    return text.map(respell)


def _not_in(cells: pa.Array, unwanted: pa.Array) -> pa.Array:
    return cells.filter(pc.invert(pc.is_in(cells, unwanted)))


# Words for a missing value


def na_rule(file: InputFile) -> str | None:
    """Return the value of --na that holds for a file, or None if nothing sets one.

    The option decides, or else the training file, or else the custom of the format.
    """
    if file.reading.na:
        return file.reading.na
    if file.settings.na:
        return file.settings.na
    return "missing" if file.format.is_grid else None


def without_na_words(text: FileColumn) -> FileColumn:
    """Read the `NA_WORDS` in a key of the training file as missing, unless they are to be kept."""
    file = text.file
    if na_rule(file) != "missing":
        return text
    hit = text.map(pc.is_in, NA_WORDS).first_hit()
    if hit is None:
        return text
    file.settings.na_words[folded(text.name)] = hit.cell
    if file.reading.na is None:
        note(
            f"{hit.description}, which is read as missing, as in pandas. If it is a level, or SQL "
            "or polars will give it to the encoder as text, add --na keep."
        )
    return text.map(without_words, NA_WORDS)


def words_for_missing(file: InputFile, levels: pa.Array | None) -> pa.Array:
    """Return the words that are missing in a key of new rows. A word among ``levels`` is not.

    ``levels`` is None for a key that keeps only pieces of its cells, such as items or tokens.
    """
    if na_rule(file) != "missing":
        return _NO_WORDS
    if levels is not None:
        return _not_in(NA_WORDS, levels.filter(pc.is_in(levels, NA_WORDS)))
    # The command may have trained on a format such as JSON, in which the words were text.
    were_text = file.settings.digest is not None and file.settings.na is None
    if were_text and file.reading.na is None:
        return _NO_WORDS
    return NA_WORDS


def without_words(cells: pa.Array, words: pa.Array) -> pa.Array:
    """Make null the cells that are one of the words."""
    return null_where(cells, pc.is_in(cells, words))

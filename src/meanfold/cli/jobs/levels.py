"""Reading the cells of keys and of the target, so that no level or class is split by spelling.

Stray spellings differ in spaces, in the Unicode form of accents, or as ``1.0`` does from ``1``. The
saved encoder, its SQL and its ONNX model take a level as written, so levels are never trimmed. A
stray spelling is read as the training file's usual one, so the encoder is the one that a file
without slips would give.

Words such as ``NA`` and ``NULL`` are missing to pandas. The command reads them alike, so that an
encoder meets the same levels in a file and in the frame that pandas makes of it.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.jobs.columns import (
    column_kind,
    count_levels,
    is_kind_guessed,
    known_text,
    read_numbers,
    spellings_of,
)
from meanfold.cli.messages import note
from meanfold.cli.options import FitOptions
from meanfold.cli.values.spelling import as_level_text, standard_spelling, tidy
from meanfold.data.spelled.cells import MISSING, TEXT, fits, null_where
from meanfold.data.spelled.kinds import declared_kind
from meanfold.errors import DataError
from meanfold.keys.guess import FEW_LEVELS

NA_WORDS = pa.array(
    [
        *("NA", "N/A", "n/a", "<NA>", "#N/A", "#N/A N/A", "#NA", "NULL", "null", "None"),
        *("NaN", "-NaN", "nan", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
    ],
    TEXT,
)
"""The default ``na_values`` of ``pandas.read_csv`` and ``read_excel``."""

_NO_WORDS = NA_WORDS[:0]

# Beyond both of these limits, stray spellings are refused. The rows that Python or SQL meet would
# have them too, and nothing mends them there.
_FEW_STRAY_ROWS = 10
_FEW_STRAY_SHARE = 0.05


def read_training_levels(column: FileColumn) -> FileColumn:
    """Read a key of the training file as text, in which each level has its commonest spelling."""
    return without_na_words(_with_commonest_spellings(column))


def read_new_levels(column: FileColumn, levels: pa.Array) -> FileColumn:
    """Read a key of new rows as text, with stray spellings mapped to the fitted ``levels``."""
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
    # index_in finds the first match, which is the commonest.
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
    was_trained_by_command = file.settings.digest is not None
    were_text = was_trained_by_command and file.settings.na is None
    if were_text and file.reading.na is None:
        return _NO_WORDS
    return NA_WORDS


def without_words(cells: pa.Array, words: pa.Array) -> pa.Array:
    """Make null the cells that are one of the words."""
    return null_where(cells, pc.is_in(cells, words))


# The target column of a training file
#
# A mistyped label would become a class of its own, so doubtful cells are refused.


def read_target_column(column: FileColumn, options: FitOptions) -> FileColumn:
    """Read the labels as numbers if they are numbers, and else as text."""
    kind = declared_kind(column.type)
    if kind in ("list", "date", "other"):
        raise DataError(
            "The target {column!r} holds {type}, not classes or numbers.",
            "Name another column with --target, or convert it.",
            column=column.name,
            type=str(column.type),
        )
    if not column.is_text:
        labels = column.map(as_level_text) if kind == "text" else column
    elif _spells_numbers(column, options):
        remedy = "Correct it or, if these are classes, give --target-type multiclass."
        labels = read_numbers(column, remedy)
    else:
        labels = _read_classes(column, options)

    if pa.types.is_floating(labels.result_type()):
        labels.map(pc.is_inf).forbid("{cell}, but a label must be finite.", "Correct it.")
    if options.time is None:
        labels.map(lambda cells: cells.is_null(nan_is_null=True)).forbid(
            "{cell}, but each training row needs a label.",
            "Fill it in or remove the row; only --time takes labels that are not yet known.",
        )
    return labels


def _spells_numbers(column: FileColumn, options: FitOptions) -> bool:
    """Tell whether a text target is meant as numbers, so that any other cell is a mistake."""
    if options.target_type == "continuous":
        return True
    if not is_kind_guessed(column):
        return False
    counts = spellings_of(column)
    if counts.codes and not counts.marked:  # Labels such as 007 name classes.
        return False
    if options.target_type != "auto":
        return counts.numbers == counts.known
    if counts.numbers > counts.known / 2:
        return True
    return column_kind(column) == "amount" and count_levels(column) > FEW_LEVELS


def _read_classes(column: FileColumn, options: FitOptions) -> FileColumn:
    """Read the labels as text. With --target-type multiclass, every spelling is a class."""
    labels = column.map(tidy)
    is_every_spelling_a_class = options.target_type == "multiclass"
    if not is_every_spelling_a_class and _may_have_missing_labels(column):
        if options.target_type == "auto":
            labels.map(fits, MISSING).forbid(
                "{cell}, which may be a class or a missing label.",
                "If it is a class, give --target-type multiclass; otherwise fill it in, remove "
                "the row or, under --time, leave the cell empty.",
            )
        labels = known_text(column)
    if options.ignore_case:
        return labels.map(pc.utf8_lower)
    if not is_every_spelling_a_class:
        _require_one_case(labels)
    return labels


def _may_have_missing_labels(column: FileColumn) -> bool:
    """Tell whether a word such as ``none`` may be a missing label.

    Beside only one other label, such a word is the second class.
    """
    if not spellings_of(column).missing:
        return False
    return count_levels(known_text(column).map(pc.utf8_lower)) > 1


def _require_one_case(labels: FileColumn) -> None:
    """Refuse labels that differ only in their letter case, such as ``Yes`` and ``yes``."""
    written, usual = commonest_spellings(labels, pc.utf8_lower)
    at = pc.index(pc.not_equal(written, usual), True).as_py()
    if at >= 0:
        labels.map(pc.equal, written[at]).forbid(
            "{cell}, but elsewhere {usual!r}.",
            "Give --ignore-case if they are one class, or --target-type multiclass if they are "
            "two.",
            usual=usual[at].as_py(),
        )

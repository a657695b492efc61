"""Reading the target column of a training file as labels.

A slip of the pen would become a class of its own there, so doubtful cells are refused.
"""

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.input_file import FileColumn
from meanfold.cli.jobs.columns import (
    count_levels,
    is_kind_guessed,
    known_text,
    read_numbers,
    spellings_of,
)
from meanfold.cli.jobs.levels import commonest_spellings
from meanfold.cli.options import FitOptions
from meanfold.cli.values.kinds import FEW_LEVELS, declared_kind
from meanfold.cli.values.spelling import MISSING, as_level_text, fits, tidy
from meanfold.errors import DataError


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
    is_mostly_amounts = counts.numbers + counts.amounts > counts.known / 2
    return is_mostly_amounts and count_levels(column) > FEW_LEVELS


def _read_classes(column: FileColumn, options: FitOptions) -> FileColumn:
    """Read the labels as text. With --target-type multiclass, every spelling is a class."""
    labels = column.map(tidy)
    is_every_spelling_a_class = options.target_type == "multiclass"
    if not is_every_spelling_a_class and _may_have_gaps(column):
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


def _may_have_gaps(column: FileColumn) -> bool:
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

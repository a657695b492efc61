"""The target column, where a slip of the pen would become a class of its own."""

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.source import Column
from meanfold.cli.options import Recipe
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import FEW_LEVELS, count_levels, is_guessed, kind_of_type, profile
from meanfold.cli.values.spaces import commonest
from meanfold.cli.values.spelling import MISSING, as_level, fits, tidy

_AS_CLASSES = "--target-type multiclass"


def read_target(column: Column, recipe: Recipe) -> Column:
    """The labels: numbers if they are numbers, else text."""
    if (kind := kind_of_type(column.type)) in ("list", "date", "other"):
        raise Refusal(f"The target {column.name!r} holds {column.type}, not classes or numbers.")
    if not column.is_text:
        labels = column.map(as_level) if kind == "text" else column
    elif _is_numeric(column, recipe):
        labels = cells.number(column, f"Correct it or, if these are classes, give {_AS_CLASSES}.")
    else:
        labels = _classes(column, recipe)
    if pa.types.is_floating(labels.head(0).type):
        labels.map(pc.is_inf).forbid("but a label must be finite. Correct it.")
    if recipe.time is None:
        labels.map(lambda own: own.is_null(nan_is_null=True)).forbid(
            "but each training row needs a label. Fill it in or remove the row; only --time takes "
            "labels that are not yet known."
        )
    return labels


def _is_numeric(column: Column, recipe: Recipe) -> bool:
    if recipe.target_type == "continuous" or not is_guessed(column):
        return recipe.target_type == "continuous"
    count = profile(column)
    if count["code"] and not count["marked"]:
        return False
    if recipe.target_type != "auto":
        return count["number"] == count["known"]
    if count["number"] > count["known"] / 2:
        return True
    return (
        count["number"] + count["unit"] > count["known"] / 2 and count_levels(column) > FEW_LEVELS
    )


def _classes(column: Column, recipe: Recipe) -> Column:
    labels, known = column.map(tidy), cells.known(column)
    is_checked = recipe.target_type != "multiclass"
    # Beside one other label, "none" or "-" is a class. Beside more, it may be a gap.
    if is_checked and profile(column)["missing"] and count_levels(known.map(pc.utf8_lower)) > 1:
        if recipe.target_type == "auto":
            labels.map(fits, MISSING).forbid(
                f"which may be a class or a missing label. If it is a class, give {_AS_CLASSES}; "
                "otherwise fill it in, remove the row or, under --time, leave the cell empty."
            )
        labels = known
    if recipe.ignore_case:
        return labels.map(pc.utf8_lower)
    written, usual = commonest(labels, pc.utf8_lower)
    if is_checked and (at := pc.index(pc.not_equal(written, usual), True).as_py()) >= 0:
        labels.map(pc.equal, written[at]).forbid(
            f"but elsewhere {usual[at].as_py()!r}. Give --ignore-case if they are one class, or "
            f"{_AS_CLASSES} if they are two."
        )
    return labels

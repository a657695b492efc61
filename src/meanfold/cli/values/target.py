"""The target column, where a slip of the pen would become a class of its own."""

from meanfold.cli.files.source import Column
from meanfold.cli.options import Recipe
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import literal
from meanfold.cli.values.cells import Cells
from meanfold.cli.values.kinds import kind_of_type
from meanfold.cli.values.spelling import is_missing_word

_AS_CLASSES = "--target-type multiclass"


def read_target(cells: Cells, column: Column, recipe: Recipe) -> str:
    """SQL for the labels: numbers if they are numbers, else text."""
    kind = kind_of_type(column)
    if column.is_list or kind in ("date", "other"):
        raise Refusal(f"The target {column.name!r} holds {column.type}, not classes or numbers.")
    if not column.is_text:
        labels = cells.text(column, tidied=False) if kind == "text" else column.value
    elif _is_numeric(cells, column, recipe):
        remedy = f"Correct it or, if these are classes, give {_AS_CLASSES}."
        labels = cells.number(column, remedy)
    else:
        labels = _classes(cells, column, recipe)
    number = labels if cells.source.type_of(labels) in ("FLOAT", "DOUBLE") else "0"
    cells.source.forbid(column, f"isinf({number})", "but a label must be finite. Correct it.")
    if recipe.time is None:
        cells.source.forbid(
            column,
            f"{labels} IS NULL OR isnan({number})",
            "but each training row needs a label. Fill it in or remove the row; only --time takes "
            "labels that are not yet known.",
        )
    return labels


def _is_numeric(cells: Cells, column: Column, recipe: Recipe) -> bool:
    if recipe.target_type == "continuous" or not cells.is_guessed(column):
        return recipe.target_type == "continuous"
    profile = cells.profile(column)
    if profile.codes and profile.marked == 0:
        return False
    if recipe.target_type != "auto":
        return profile.numbers == profile.known
    return profile.numbers > profile.known / 2 or cells.kind(column) == "amount"


def _classes(cells: Cells, column: Column, recipe: Recipe) -> str:
    source = cells.source
    labels = cells.text(column, tidied=True)
    if recipe.target_type != "multiclass":
        labels = _without_missing_words(cells, column, recipe)
    if recipe.ignore_case:
        return f"lower({labels})"
    spellings = source.work.first(
        f"SELECT arg_max(label, (n, label)) FROM (SELECT "
        f"{labels} AS label, count(*) AS n FROM {source.table} GROUP BY 1) "
        "GROUP BY lower(label) HAVING count(*) > 1 ORDER BY 1"
    )
    if spellings and recipe.target_type != "multiclass":
        usual = spellings[0]
        source.forbid(
            column,
            f"lower({labels}) = lower({literal(usual)}) AND {labels} <> {literal(usual)}",
            f"but elsewhere {usual!r}. Give --ignore-case if they are one class, or "
            f"{_AS_CLASSES} if they are two.",
        )
    return labels


def _without_missing_words(cells: Cells, column: Column, recipe: Recipe) -> str:
    """Beside one other label, ``none`` or ``-`` is a class. Beside more, it may be a gap."""
    source, labels = cells.source, cells.text(column, tidied=True)
    if labels == cells.known(column):
        return labels
    (others,) = source.work.first(
        f"SELECT count(DISTINCT lower({cells.known(column)})) FROM {source.table}"
    )
    if others < 2:
        return labels
    if recipe.target_type == "auto":
        source.forbid(
            column,
            is_missing_word(labels),
            f"which may be a class or a missing label. If it is a class, give {_AS_CLASSES}; "
            "otherwise fill it in, remove the row or, under --time, leave the cell empty.",
        )
    return cells.known(column)

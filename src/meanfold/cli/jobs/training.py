"""A training file and the options, as the table and the encoder that the library takes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import meanfold as mf
from meanfold.cli.files.header import folded
from meanfold.cli.files.reading import read
from meanfold.cli.files.source import Column
from meanfold.cli.jobs.folds import group_ids, require_several_folds
from meanfold.cli.jobs.keys import Keys
from meanfold.cli.jobs.parameters import encoder_parameters
from meanfold.cli.options import Reading, Recipe, flag
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace, literal, quoted
from meanfold.cli.values.cells import Cells, ReadSettings
from meanfold.cli.values.spelling import tidy
from meanfold.cli.values.target import read_target
from meanfold.encoder import TargetEncoder
from meanfold.schemes import Scheme, scheme_of

# A header never starts with a space, so these are no column's names.
ROW, GROUP = " row", " group"

_BYTES_PER_KEY, _BYTES_PER_OUTPUT = 48, 24
"""For each row: the text and its codes; the value, and its copy on the way to the file."""

_ROLES = ("target", "weight", "time", "group", "fold")


class Training:
    """The rows to learn from, typed where the encoder reads them."""

    def __init__(self, path: Path, recipe: Recipe, reading: Reading, work: Workspace) -> None:
        self.recipe, self.work = recipe, work
        self._params = encoder_parameters(recipe)
        self.source = source = read(path, reading, [recipe.target], work)
        self.roles = self._find_roles()
        if not source.rows:
            raise Refusal(f"{path} has a header but no rows.")
        names = [column.name for column in source.columns]
        settings = ReadSettings(names, source.digest(), spaces=reading.spaces)
        self.cells = cells = Cells(source, settings)
        with work.step(f"Checking {path}"):
            settings.kinds = {folded(column.name): cells.kind(column) for column in source.columns}
            labels = read_target(cells, self.roles["target"], recipe)
            self.keys = Keys(cells, recipe, list(self.roles.values()))
            self._values = self.keys.values | self._role_values() | {self.target: labels}
            self._groups = None
            if group := self.roles.get("group"):
                self._groups = group_ids(cells, group, self._params["cv"], recipe.seed)
            elif recipe.folds and "fold" not in self.roles:
                require_several_folds(source, self._params["cv"], recipe.seed)

    @property
    def target(self) -> str:
        return self.roles["target"].name

    @property
    def weight(self) -> str | None:
        return self.roles["weight"].name if "weight" in self.roles else None

    def query(self, *, numbered: bool) -> str:
        """The file's columns, the row number if asked for, and the group id if there are groups.

        Columns that the encoder only passes on are blank: the output takes them from the file.
        The group id stands in for its column, unless a key reads that.
        """
        values = [
            f"{self._values.get(column.name, 'NULL::BOOLEAN')} AS {quoted(column.name)}"
            for column in self.source.columns
            if column != self.roles.get("group") or column.name in self._values
        ]
        values += [f"data.rowid AS {quoted(ROW)}"] * numbered
        tables = f"{self.source.table} AS data"
        if self._groups:
            values.append(f"groups.id AS {quoted(GROUP)}")
            tables = f"(SELECT *, rowid FROM {self.source.table}) AS data"
            tables += f" POSITIONAL JOIN {self._groups} AS groups"
        return f"SELECT {', '.join(values)} FROM {tables}"

    def sample(self, size: int) -> str:
        """`query` for some rows, in their order: random ones or, under --time, the latest."""
        turn = f"hash(rowid, {self.recipe.seed})"
        if time := self.roles.get("time"):
            turn = f"{self._values[self.target]} IS NULL, {self._values[time.name]} DESC, rowid"
        chosen, row = f"SELECT rowid FROM {self.source.table} ORDER BY {turn}", quoted(ROW)
        return (
            f"SELECT * EXCLUDE ({row}) FROM ({self.query(numbered=True)}) "
            f"WHERE {row} IN ({chosen} LIMIT {size}) ORDER BY {row}"
        )

    def encoder(self, *, portable: bool) -> Any:
        """The unfitted encoder. ``portable`` folds are the same on every engine."""
        params = {**self._params, "pos_label": self._positive()}
        params["cv"] = self._scheme((GROUP if self._groups else ROW) if portable else None)
        if self.recipe.auto:
            return mf.AutoTargetEncoder(self.keys.specs, progress=False, **params)
        return TargetEncoder(self.keys.specs, **params)

    def rows_in_memory(self) -> int:
        """A rough guess at how many rows fit, which leaves half the memory to the file itself."""
        target = self.roles["target"]
        classes = self.cells.levels(target) if self.recipe.target_type != "continuous" else 1
        stated = self.recipe.target_type == "multiclass" or self.cells.kind(target) == "text"
        width = classes if classes > 2 and (classes <= 20 or stated) else 1
        stats, windows = self._params["stats"], scheme_of(self._params["cv"]).window_labels
        outputs = width * len(windows) * (1 if isinstance(stats, str) else len(stats))
        per_row = (len(self.keys.specs) + 1) * (_BYTES_PER_KEY + _BYTES_PER_OUTPUT * outputs)
        return self.work.memory() // (2 * per_row)

    def without_ids(self, encoder: TargetEncoder) -> TargetEncoder:
        """The fitted encoder as if it had seen only the file's own columns."""
        fitted, group = encoder.state_, self.roles.get("group")
        scheme, plan = self._scheme(group.name if group else None), fitted.plan
        read = plan.sources
        optional = [*plan.optional, *([group.name] if group and group.name not in read else [])]
        plan = replace(
            plan,
            options=replace(plan.options, scheme=scheme),
            columns=tuple(c.name for c in self.source.columns if c.name not in plan.label_columns),
            optional=tuple(name for name in optional if name not in (ROW, GROUP)),
        )
        encoder.set_params(cv=scheme)
        return encoder._adopt(replace(fitted, plan=plan), encoder._alarms)

    def _scheme(self, by: str | None) -> Scheme:
        scheme = self._params["cv"]
        if "time" in self.roles:
            return scheme_of(scheme).resolve(lambda _: self.roles["time"].name)
        if "fold" in self.roles:
            return mf.Folds(column=self.roles["fold"].name)
        return mf.Folds(scheme, by=by) if self.recipe.folds else scheme_of(scheme)

    def _find_roles(self) -> dict[str, Column]:
        roles: dict[str, Column] = {}
        for role in _ROLES:
            if (name := getattr(self.recipe, role)) is not None:
                column = self.source.column(name, f"named in {flag(role)}")
                for other in (other for other, taken in roles.items() if taken == column):
                    raise Refusal(f"{column.name!r} cannot be both {flag(other)} and {flag(role)}.")
                roles[role] = column
        return roles

    def _role_values(self) -> dict[str, str]:
        cells, values = self.cells, {}
        if self.recipe.auto:  # the search tries bins of every numeric column
            for column in self.source.columns:
                free = column not in self.roles.values() and column.name not in self.keys.values
                if free and cells.kind(column) in ("integer", "number"):
                    values[column.name] = cells.number(column)
        if column_ := self.roles.get("weight"):
            values[column_.name] = weight = cells.number(column_)
            valid = f"coalesce(isfinite(CAST({weight} AS DOUBLE)) AND {weight} >= 0, false)"
            self.source.forbid(column_, f"NOT {valid}", "but a weight must be 0 or more.")
        if column_ := self.roles.get("time"):
            values[column_.name] = cells.time(column_)
        if (column_ := self.roles.get("fold")) and column_.name not in self.keys.values:
            values[column_.name] = cells.text(column_, tidied=True)
        return values

    def _positive(self) -> object:
        """The label that --positive spells, in the target's own type."""
        if (text := self.recipe.positive) is None:
            return None
        labels, text = self._values[self.target], text.lower() if self.recipe.ignore_case else text
        type_ = self.source.type_of(labels)
        (label,) = self.work.first(f"SELECT TRY_CAST({tidy(literal(text))} AS {type_})")
        return text if label is None else label

"""A training file and the options, as the table and the encoder that the library takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.reading import read
from meanfold.cli.files.source import Column, ReadSettings, Source, folded
from meanfold.cli.jobs.copies import copies_in
from meanfold.cli.jobs.keys import Keys
from meanfold.cli.jobs.new_rows import read_or_blank
from meanfold.cli.jobs.parameters import encoder_parameters, listed_values, require_portable, scheme
from meanfold.cli.options import Reading, Recipe, flag
from meanfold.cli.process.terminal import Refusal, counted, note, step
from meanfold.cli.process.workspace import Workspace, in_threads, quoted
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import kind_of, kind_of_type
from meanfold.cli.values.na_words import na_rule
from meanfold.cli.values.spelling import as_level, tidy
from meanfold.cli.values.target import read_target

# A header never starts with a space, so these are no column's names.
ROW, GROUP = " row", " group"

_BYTES_PER_KEY, _BYTES_PER_OUTPUT = 48, 24
"""For each row: the text and its codes; the value, and its copy on the way to the file."""

_ROLES = ("target", "weight", "time", "known", "group", "fold")


class Training:
    """The rows to learn from, typed where the encoder reads them."""

    def __init__(self, path: Path, recipe: Recipe, reading: Reading, work: Workspace) -> None:
        self.recipe, self.work, self._params = recipe, work, encoder_parameters(recipe)
        settings = ReadSettings(spaces=reading.spaces, na=reading.na)
        self.source = source = read(path, reading, work, [recipe.target], settings)
        settings.na = na_rule(source)
        self.roles = self._find_roles()
        self.names = {role: column.name for role, column in self.roles.items()}
        if not source.rows:
            raise Refusal(f"{source} has a header but no rows.")
        settings.columns, settings.digest = [c.name for c in source.columns], source.digest()
        with step(f"Checking {source}"):
            self.labels = labels = read_target(self.roles["target"], recipe)
            self.keys = Keys(source, recipe, list(self.roles.values()))
            busy = {*self.keys.values, *self.names.values()}
            self.unread = [column for column in source.columns if column.name not in busy]
            passed = [c for c in source.columns if recipe.keep or c.name not in self.keys.specs]
            for column, kind in zip(passed, in_threads(kind_of, passed), strict=True):
                settings.kinds[folded(column.name)] = kind
            self._values = self.keys.values | self._role_values() | {labels.name: labels}
            # The ids stand in for the group's column, unless a key reads that.
            group = self.names.get("group")
            self.group_ids = GROUP if group in self._values else group
            self._copies = self._find_copies()
            if recipe.folds:
                self._deal(mf.Folds(int(recipe.cv or 5)))

    def read_test(self, path: Path) -> Source:
        needed = [*self.keys.values, *([self.names["time"]] if self.recipe.time else [])]
        labels = [self.names[role] for role in ("target", "weight") if role in self.names]
        test = read(path, self.source.reading, self.work, needed, self.source.settings, labels)
        for name in needed:
            test.column(name)
        return test

    def tables(self, *, numbered: bool) -> Iterator[pa.Table]:
        """The file's columns, the ids of any groups or copies, and the row number if asked for."""
        names = dict.fromkeys([*self.source.settings.columns, *self._values])
        for start, part in self.source.parts():
            columns = {name: read_or_blank(self._values.get(name), part) for name in names}
            if self._copies is not None:
                columns[GROUP] = pa.array(self._copies[start : start + len(part)])
            yield pa.table(columns | {ROW: start + np.arange(len(part))} if numbered else columns)

    def sample(self) -> pa.Table:
        """The rows for an audit. It finds any copies by their ids, which as text are no feature."""
        rows = self._with_added_keys(self._rows_that_fit())
        if self._copies is None:
            return rows
        return rows.drop_columns(GROUP).append_column(GROUP, rows[GROUP].cast(pa.string()))

    def _with_added_keys(self, rows: pa.Table) -> pa.Table:
        """The search of a raw table takes numbers for a key if they are categorical."""
        for name in self.keys.added if self.keys.is_raw else ():
            if kind_of_type(rows[name].type) in ("integer", "number"):
                at = rows.column_names.index(name)
                rows = rows.set_column(at, name, rows[name].dictionary_encode())
        return rows

    def _rows_that_fit(self) -> pa.Table:
        """The rows that fit in memory, in their order: random ones or, under --time, the latest."""
        if self.source.rows <= (size := self.rows_in_memory()):
            return pa.concat_tables(self.tables(numbered=False))
        note(
            f"{self.source} is too large for memory, so the audit and its counts of levels use "
            f"{size:,} {'of the latest' if self.recipe.time else 'random'} rows of its "
            f"{self.source.rows:,}. --memory-limit sets how many."
        )
        turn = f"hash({quoted(ROW)}, {self.recipe.seed})"
        if time := self.names.get("time"):
            turn = f"{quoted(self.labels.name)} IS NULL, {quoted(time)} DESC, {quoted(ROW)}"
        rows = self.work.db.table(self.work.store(self.tables(numbered=True)))
        return rows.order(turn).limit(size).order(quoted(ROW)).to_arrow_table().drop_columns(ROW)

    def runs_in_memory(self, engine: str) -> bool:
        if engine == "auto" and self.source.rows > self.rows_in_memory():
            remedy = "Leave that out, or insist with --engine memory."
            require_portable(self.recipe, f"{self.source} is too large for memory. {remedy}")
            return False
        return engine != "duckdb"

    def encoder(self, by: str | None) -> Any:
        """The unfitted encoder, whose folds are derived from the column ``by`` or else drawn."""
        cv = scheme(self.recipe, self.names, by)
        params = {**self._params, "cv": cv, "pos_label": self._positive()}
        if self.recipe.auto:
            return mf.AutoTargetEncoder(
                None if self.keys.is_raw else self.keys.specs,
                tokens=not self.recipe.no_tokens,
                progress=False,
                **params,
            )
        return mf.TargetEncoder(self.keys.specs, **params)

    def fit(self, *, in_memory: bool) -> tuple[mf.TargetEncoder, Callable[[int, Any], pa.Table]]:
        """The fitted encoder, and what `write_encoded` needs for the training rows."""
        auto, work, group = self.recipe.auto, self.work, self.group_ids
        # Derived folds are the same on every engine. The search would take row numbers for a key.
        by = group or (ROW if self._copies is None else GROUP)
        encoder = self.encoder(None if auto else by)
        # A number that only passed through would hide the training rows from the encoder's alarm.
        tables = self.tables(numbered=not in_memory or getattr(encoder.cv, "by", None) == ROW)
        if in_memory:
            rows = self._with_added_keys(pa.concat_tables(tables))
        else:
            rows = work.db.table(work.store(tables))
        labels = self.names["target"], self.names.get("weight")
        result = encoder.fit_transform(rows, *labels, group if auto else None)
        # Only folds read the added columns. Under --time the scheme stays as it was fitted.
        cv = None if self.recipe.time else scheme(self.recipe, self.names, self.names.get("group"))
        encoder = encoder.encoder_ if auto else encoder
        added = [name for name in (ROW, GROUP) if name in encoder.feature_names_in_]
        encoder.drop_columns(added, cv=cv)
        if in_memory:
            return encoder, lambda start, part: result.slice(start, len(part))
        names = [name for own in encoder.layout().outputs.values() for name in own]
        select = ", ".join(f"{quoted(name)} AS e{at}" for at, name in enumerate(names))
        table = work.store([result.order(quoted(ROW)).select(select)])
        return encoder, lambda start, part: work.fetch(table, start, len(part)).rename_columns(
            names
        )

    def rows_in_memory(self) -> int:
        """A rough guess at how many rows fit, which leaves half the memory to the file itself."""
        recipe, labels = self.recipe, self.labels.head(100_000)
        classes = len(labels.unique()) if recipe.target_type != "continuous" else 1
        stated = recipe.target_type == "multiclass" or pa.types.is_large_string(labels.type)
        outputs = classes if classes > 2 and (classes <= 20 or stated) else 1
        for given in (recipe.stats, recipe.window):
            outputs *= len(listed_values(given)) or 1
        per_row = (len(self.keys.specs) + 1) * (_BYTES_PER_KEY + _BYTES_PER_OUTPUT * outputs)
        return self.work.memory // (2 * per_row)

    def _find_roles(self) -> dict[str, Column]:
        roles: dict[str, Column] = {}
        for role in _ROLES:
            if (name := getattr(self.recipe, role)) is not None:
                column = self.source.column(name, f"named in {flag(role)}")
                for other in (other for other, taken in roles.items() if taken == column):
                    raise Refusal(f"{column.name!r} cannot be both {flag(other)} and {flag(role)}.")
                roles[role] = column
        return roles

    def _role_values(self) -> dict[str, Column]:
        searched = self.unread if self.recipe.auto else ()  # the search tries numbers too
        values = [cells.number(c) for c in searched if kind_of(c) in ("integer", "number")]
        if "weight" in self.roles:
            values.append(cells.number(self.roles["weight"]))
            values[-1].map(_is_no_weight).forbid("but a weight must be 0 or more.")
        if "time" in self.roles:
            values.append(time := cells.time(self.roles["time"]))
            if "known" in self.roles:
                has_dates = pa.types.is_temporal(time.head(0).type)
                values.append((cells.moments if has_dates else cells.number)(self.roles["known"]))
        if "fold" in self.roles and self.names["fold"] not in self.keys.values:
            values.append(self.roles["fold"].map(as_level).map(tidy))
        return {value.name: value for value in values}

    def _find_copies(self) -> np.ndarray | None:
        """The encoder cannot, as it gets only the columns that it reads. The search gets more."""
        if self.recipe.auto or {"group", "time"} & self.roles.keys():
            return None
        columns = [column for column in self.source.columns if column not in self.roles.values()]
        readings = [self._values.get(column.name, column) for column in columns]
        return copies_in(readings, self.keys.values, self.labels)

    def _deal(self, folds: mf.Folds) -> None:
        """Arbitrary ids could send a few rows or groups all to one fold.

        So the groups are shuffled, and get ids that lead to each fold in turn.
        """
        source, seed = self.source, self.recipe.seed
        if self._copies is not None:
            n_sets = int(self._copies.max()) + 1
            note(
                f"{counted(source.rows - n_sets, 'row')} of {source} are copies of others, as "
                "after oversampling. Each shares a fold with its original."
            )
            self._copies = _ids_for_each_fold(folds, n_sets, seed)[self._copies]
            return
        if self.group_ids is None:
            if len(set(folds.fold_of(np.arange(min(source.rows, 100)), seed))) < 2:
                raise Refusal(
                    f"{source} has only {counted(source.rows, 'row')}, too few for folds. "
                    "Give more rows, or --cv expanding."
                )
            return
        text = self.roles["group"].map(as_level).map(tidy).map(pc.fill_null, "")
        groups = text.distinct()[0]
        if len(groups) < 2:
            raise Refusal(
                f"--group {text.name} has a single value, so no row could see any other. "
                "Name a column with at least two."
            )
        ids = _ids_for_each_fold(folds, len(groups), seed)
        self._values[self.group_ids] = text.map(pc.index_in, groups).map(pa.array(ids).take)

    def _positive(self) -> object:
        """The label that --positive spells, in the target's own type."""
        if (text := self.recipe.positive) is None:
            return None
        type_ = self.labels.head(0).type
        cell = pa.array([text.strip().lower() if self.recipe.ignore_case else text.strip()])
        with suppress(pa.ArrowInvalid):
            is_whole = pa.types.is_integer(type_) and "." in text
            return (cell.cast(pa.float64()) if is_whole else cell).cast(type_)[0].as_py()
        return text


def _ids_for_each_fold(folds: mf.Folds, n_ids: int, seed: int) -> np.ndarray:
    """Shuffled ids, of which equally many lead to each fold."""
    count = folds.n_folds
    fold = folds.fold_of(np.arange(2 * n_ids + 50 * count), seed)
    by_fold = [np.flatnonzero(fold == number)[: n_ids // count + 1] for number in range(count)]
    return np.random.default_rng(seed).permutation(np.stack(by_fold, 1).ravel()[:n_ids])


def _is_no_weight(weights: pa.Array) -> pa.Array:
    numbers = weights.cast(pa.float64(), safe=False).fill_null(-1)
    return pc.or_(pc.invert(pc.is_finite(numbers)), pc.less(numbers, 0))

"""A training file and the options, as the rows and the encoder that the library takes.

The encoder gets only the columns that it reads. The others are blank for it, and the result takes
them from the file as they were written. Folds are derived from an added column of ids, and are not
drawn, so that memory and DuckDB give the same numbers.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.input_file import FileColumn, InputFile, ReadSettings, folded
from meanfold.cli.files.reading import read_file
from meanfold.cli.jobs.assembly import OutputsOf, rows_for_encoder
from meanfold.cli.jobs.columns import (
    column_kind,
    known_text,
    read_moments,
    read_numbers,
    read_time_column,
)
from meanfold.cli.jobs.keys import ChosenKeys
from meanfold.cli.jobs.levels import na_rule, read_target_column
from meanfold.cli.jobs.parameters import (
    chosen_scheme,
    comma_separated,
    encoder_parameters,
    options_that_need_memory,
)
from meanfold.cli.messages import counted, note, showing_progress
from meanfold.cli.options import Engine, FitOptions, ReadOptions, flag
from meanfold.cli.values.spelling import as_csv_text, as_level_text, name_in_sql, tidy
from meanfold.cli.workspace import Workspace, in_threads
from meanfold.data.spelled import dates
from meanfold.data.spelled.kinds import NUMERIC_KINDS, declared_kind
from meanfold.errors import DataError, ParameterError
from meanfold.plan.ids import likely_ids, sampled_rows
from meanfold.schemes.copies import Rows, copies_among
from meanfold.schemes.zones import offsets_in, only_offset

# These are the added columns. A header never starts with a space, so no file has such names.
_ROW_NUMBER = " row"
_GROUP_ID = " group"

_ROLES = ("target", "weight", "time", "known", "group", "fold")
"""The options that give one column a role."""

# These are rough bytes of memory for each row. A key takes its text and its codes. An output takes
# its value, and a copy on the way to the file. The search for copies takes one column of text at a
# time, and a few numbers.
_BYTES_PER_KEY = 48
_BYTES_PER_OUTPUT = 24
_BYTES_TO_FIND_COPIES = 64

# For the guess of memory, so many labels are looked at, and so few distinct numbers are classes.
_LABELS_LOOKED_AT = 100_000
_MOST_NUMERIC_CLASSES = 20


class TrainingFile:
    """A file of training rows that has been read and checked, and on which encoders are fitted.

    Attributes
    ----------
    file : InputFile
        The file, whose ``settings`` say how it was read.
    role_names : dict
        The column of each given option such as ``target`` or ``time``, as the file spells it.
    group_ids : str or None
        Under --group, the column that holds the ids of the groups in the encoder's rows.
    """

    def __init__(
        self, path: Path, options: FitOptions, reading: ReadOptions, work: Workspace
    ) -> None:
        self._options = options
        self._work = work
        self._parameters = encoder_parameters(options)
        settings = ReadSettings(spaces=reading.spaces, na=reading.na)
        self.file = read_file(path, reading, work, settings, wanted=[options.target])
        self._roles = _find_roles(self.file, options)
        self.role_names = {role: column.name for role, column in self._roles.items()}
        self.file.require_rows()
        settings.na = na_rule(self.file)
        settings.columns = [column.name for column in self.file.columns]
        settings.digest = self.file.digest()

        with showing_progress(f"Checking {self.file}"):
            self._labels = read_target_column(self._roles["target"], options)
            self._keys = ChosenKeys(self.file, options, list(self._roles.values()))
            self._save_kinds_of_passed_columns()
            self._inputs = self._read_inputs()
            if options.period and not options.zone:
                self._options = replace(options, zone=_own_zone(self._roles["time"]))
            # The ids stand in the place of the group's column, unless a key reads that.
            group = self.role_names.get("group")
            self.group_ids = _GROUP_ID if group in self._inputs else group
            self._copy_ids = self._find_copies()
            if options.n_folds is not None:
                self._deal_to_folds(mf.Folds(options.n_folds))

    def read_test(self, path: Path) -> InputFile:
        """Read the file of --test, and refuse it if it lacks a column that the encoder reads."""
        needed = list(self._keys.columns)
        if "time" in self.role_names:
            needed.append(self.role_names["time"])
        labels = [self.role_names[role] for role in ("target", "weight") if role in self.role_names]
        test = read_file(
            path, self.file.reading, self._work, self.file.settings, wanted=needed, labels=labels
        )
        for name in needed:
            test.column(name)
        return test

    def runs_in_memory(self, engine: Engine) -> bool:
        """Tell whether the fit runs in memory, or else on DuckDB."""
        if engine != "auto":
            return engine == "memory"
        if self.file.n_rows <= self.rows_in_memory():
            return True
        if unfit := options_that_need_memory(self._options):
            raise ParameterError(
                "{options} cannot run on DuckDB. {file} is too large for memory.",
                "Leave that out, or insist with --engine memory.",
                parameter="engine",
                options=" and ".join(unfit),
                file=str(self.file),
            )
        return False

    def rows_in_memory(self) -> int:
        """Guess how many rows can be fitted in half the memory. The file takes the other half."""
        n_outputs = self._outputs_per_statistic()
        stretches = [*(self._options.lags or []), *(self._options.window or [])]
        for values in (self._options.stats, stretches):
            n_outputs *= max(len(comma_separated(values)), 1)
        per_row = (len(self._keys.specs) + 1) * (_BYTES_PER_KEY + _BYTES_PER_OUTPUT * n_outputs)
        return self._work.memory // (2 * per_row)

    def new_encoder(self, folds_by: str | None) -> Any:
        """Return an unfitted encoder, whose folds are derived from ``folds_by`` or else drawn."""
        parameters: dict[str, Any] = {
            **self._parameters,
            "cv": chosen_scheme(self._options, self.role_names, folds_by),
            "pos_label": self._positive_label(),
        }
        if not self._options.auto:
            return mf.TargetEncoder(self._keys.specs, **parameters)
        return mf.AutoTargetEncoder(
            (self._keys.readers or None) if self._keys.is_left_to_search else self._keys.specs,
            tokens=not self._options.no_tokens,
            serve=comma_separated(self._options.serve),
            progress=False,
            **parameters,
        )

    def fit(self, *, in_memory: bool) -> tuple[mf.TargetEncoder, OutputsOf]:
        """Return the fitted encoder, and the training values for `write_encoded`."""
        is_search = self._options.auto
        folds_by = self._folds_by()
        encoder = self.new_encoder(folds_by)
        # Row numbers that only passed through would hide the training rows from the encoder's
        # alarm.
        tables = self._tables(numbered=not in_memory or folds_by == _ROW_NUMBER)
        if in_memory:
            rows = self._with_added_keys(pa.concat_tables(tables))
        else:
            rows = self._work.db.table(self._work.store(tables))
        result = encoder.fit_transform(
            rows,
            self.role_names["target"],
            self.role_names.get("weight"),
            self.group_ids if is_search else None,
        )
        fitted = encoder.encoder_ if is_search else encoder
        self._drop_added_columns(fitted)
        blanks = set(self.file.settings.columns) - set(self._inputs)
        if fitted.remainder == "numbers" and blanks:  # They stood for text, such as a row id.
            fitted._pass_as_written()
        if in_memory:
            return fitted, lambda start, part: result.slice(start, len(part))
        return fitted, self._stored_outputs(fitted.layout(), result)

    def rows_for_audit(self) -> pa.Table:
        """Return the rows, or as many of them as fit in memory."""
        if self.file.n_rows <= self.rows_in_memory():
            rows = pa.concat_tables(self._tables(numbered=False))
        else:
            rows = self._sample(self.rows_in_memory())
        rows = self._with_added_keys(rows)
        if self._copy_ids is None:
            return rows
        # The audit finds the copies by their ids, and takes no text for a feature.
        return rows.drop_columns(_GROUP_ID).append_column(_GROUP_ID, rows[_GROUP_ID].cast("string"))

    def likely_ids(self, encoder: mf.TargetEncoder) -> list[str]:
        """Return the columns of integers that pass through, although they seem to name things."""
        unread = self._unread_columns()
        integers = [read_numbers(column) for column in unread if column_kind(column) == "integer"]
        if not integers:
            return []
        rows = sampled_rows(self.file.n_rows)
        return likely_ids(
            {column.name: column.at(rows) for column in integers},
            self._labels.at(rows),
            are_classes=encoder.target_type_ != "continuous",
        )

    # Reading the columns

    def _unread_columns(self) -> list[FileColumn]:
        """Return the columns that are neither read by a key nor have a role."""
        in_use = {*self._keys.columns, *self.role_names.values()}
        return [column for column in self.file.columns if column.name not in in_use]

    def _save_kinds_of_passed_columns(self) -> None:
        """Keep the kinds in the settings, so that later results get the same types."""
        passed = self.file.columns
        if not self._options.keep:
            passed = [column for column in passed if column.name not in self._keys.specs]
        for column, kind in zip(passed, in_threads(column_kind, passed), strict=True):
            self.file.settings.kinds[folded(column.name)] = kind

    def _read_inputs(self) -> dict[str, FileColumn]:
        """Return every column that the encoder reads, by name, with its conversions."""
        roles = self._roles
        inputs = list(self._keys.columns.values())
        if self._options.auto:  # The search tries numbers too.
            for column in self._unread_columns():
                if column_kind(column) in NUMERIC_KINDS:
                    inputs.append(read_numbers(column))
        if "weight" in roles:
            weights = read_numbers(roles["weight"])
            weights.map(_is_no_weight).forbid(
                "{cell}, but a weight must be 0 or more.", "Correct it."
            )
            inputs.append(weights)
        if "time" in roles:
            times = read_time_column(roles["time"])
            inputs.append(times)
            if "known" in roles:
                read = read_moments if pa.types.is_temporal(times.result_type()) else read_numbers
                inputs.append(read(roles["known"]))
        if "fold" in roles and roles["fold"].name not in self._keys.columns:
            inputs.append(roles["fold"].map(as_level_text).map(tidy))
        return {column.name: column for column in (*inputs, self._labels)}

    def _positive_label(self) -> object:
        """Return the label that --positive spells, in the type of the target."""
        text = self._options.positive
        if text is None:
            return None
        label_type = self._labels.result_type()
        cell = pa.array([text.strip().lower() if self._options.ignore_case else text.strip()])
        try:
            if pa.types.is_integer(label_type) and "." in text:
                cell = cell.cast(pa.float64())
            return cell.cast(label_type)[0].as_py()
        except pa.ArrowInvalid:
            return text  # The encoder refuses it, and lists the classes.

    def _outputs_per_statistic(self) -> int:
        """Guess the number of classes if there are more than two, and else return 1."""
        target_type = self._options.target_type
        if target_type == "continuous":
            return 1
        labels = self._labels.head(_LABELS_LOOKED_AT)
        n_distinct = len(labels.unique())
        are_surely_classes = target_type == "multiclass" or pa.types.is_large_string(labels.type)
        if n_distinct > 2 and (are_surely_classes or n_distinct <= _MOST_NUMERIC_CLASSES):
            return n_distinct
        return 1

    # Folds

    def _find_copies(self) -> np.ndarray | None:
        """Return for each row a number that it shares with its copies, or None if there are none.

        The encoder cannot find them, as it gets only the columns that it reads. The search can.
        """
        if self._options.auto or "group" in self._roles or "time" in self._roles:
            return None
        if self.file.n_rows * _BYTES_TO_FIND_COPIES > self._work.memory:
            note(
                f"{self.file} is too large to look for copies of rows within --memory-limit. If it "
                "was oversampled, raise that, or give --group."
            )
            return None
        columns = [
            self._inputs.get(column.name, column)
            for column in self.file.columns
            if column not in self._roles.values() and not pa.types.is_nested(column.type)
        ]
        table = Rows(
            self.file.n_rows,
            columns=[partial(_text_at, column) for column in columns],
            labels=[partial(_text_at, self._labels)],
            keys={at for at, column in enumerate(columns) if column.name in self._keys.columns},
        )
        return copies_among(table)

    def _deal_to_folds(self, folds: mf.Folds) -> None:
        """Give the groups, or the sets of copies, ids that lead to each fold in turn.

        Arbitrary ids could send a few of them all to one fold. Single rows keep their numbers.
        """
        n_rows = self.file.n_rows
        seed = self._options.seed
        if self._copy_ids is not None:
            n_sets = int(self._copy_ids.max()) + 1
            note(
                f"{counted(n_rows - n_sets, 'row')} of {self.file} are copies of others, as "
                "after oversampling. Each shares a fold with its original."
            )
            self._copy_ids = _ids_for_each_fold(folds, n_sets, seed)[self._copy_ids]
        elif self.group_ids is not None:
            self._inputs[self.group_ids] = _as_group_ids(self._roles["group"], folds, seed)
        elif len(set(folds.fold_of(np.arange(min(n_rows, 100)), seed))) < 2:
            raise DataError(
                "{file} has only {rows}, too few for folds.",
                "Give more rows, or --cv expanding.",
                parameter="cv",
                file=str(self.file),
                rows=counted(n_rows, "row"),
            )

    def _folds_by(self) -> str | None:
        """Return the column from which folds are derived, or None if none are."""
        # The search draws its folds, as it would take row numbers for a key.
        if self._options.auto or self._options.n_folds is None:
            return None
        if self.group_ids is not None:
            return self.group_ids
        return _ROW_NUMBER if self._copy_ids is None else _GROUP_ID

    def _drop_added_columns(self, encoder: mf.TargetEncoder) -> None:
        """Make a fitted encoder forget the added columns, which only its folds have read."""
        scheme = None  # Under --time the scheme stays as it was fitted.
        if self._options.time is None:
            scheme = chosen_scheme(self._options, self.role_names, self.role_names.get("group"))
        added = [name for name in (_ROW_NUMBER, _GROUP_ID) if name in encoder.feature_names_in_]
        encoder.drop_columns(added, cv=scheme)

    # The rows that the encoder gets

    def _tables(self, *, numbered: bool) -> Iterator[pa.Table]:
        """Yield each part with the ids of any groups or copies, and with row numbers if asked."""
        names = list(dict.fromkeys([*self.file.settings.columns, *self._inputs]))
        for start, part in self.file.parts():
            rows = rows_for_encoder(part, names, self._inputs)
            stop = start + len(part)
            if self._copy_ids is not None:
                rows = rows.append_column(_GROUP_ID, pa.array(self._copy_ids[start:stop]))
            if numbered:
                rows = rows.append_column(_ROW_NUMBER, pa.array(np.arange(start, stop)))
            yield rows

    def _with_added_keys(self, rows: pa.Table) -> pa.Table:
        """Make the columns of --add-keys categorical, so that the search takes them for keys."""
        if not self._keys.is_left_to_search:
            return rows
        for name in self._keys.added:
            if declared_kind(rows[name].type) in (*NUMERIC_KINDS, "text"):
                at = rows.column_names.index(name)
                rows = rows.set_column(at, name, rows[name].dictionary_encode())
        return rows

    def _sample(self, size: int) -> pa.Table:
        """Return random rows or, under --time, the latest labelled ones, in the file's order."""
        row_number = name_in_sql(_ROW_NUMBER)
        if "time" in self.role_names:
            which = "of the latest"
            time = name_in_sql(self.role_names["time"])
            priority = f"{name_in_sql(self._labels.name)} IS NULL, {time} DESC, {row_number}"
        else:
            which = "random"
            priority = f"hash({row_number}, {self._options.seed})"
        note(
            f"{self.file} is too large for memory, so the audit and its counts of levels use "
            f"{size:,} {which} rows of its {self.file.n_rows:,}. --memory-limit sets how many."
        )
        rows = self._work.db.table(self._work.store(self._tables(numbered=True)))
        sample = rows.order(priority).limit(size).order(row_number)
        return sample.to_arrow_table().drop_columns(_ROW_NUMBER)

    def _stored_outputs(self, layout: mf.Layout, result: duckdb.DuckDBPyRelation) -> OutputsOf:
        """Compute the training values on DuckDB, and store them in the order of the file."""
        names = [name for outputs in layout.outputs.values() for name in outputs]
        # The columns are stored under plain names, as DuckDB ignores the case of letters in them.
        select = ", ".join(f"{name_in_sql(name)} AS e{at}" for at, name in enumerate(names))
        table = self._work.store([result.order(name_in_sql(_ROW_NUMBER)).select(select)])
        return lambda start, part: self._work.fetch(table, start, len(part)).rename_columns(names)


def _own_zone(times: FileColumn) -> str | None:
    """Return the zone that Python would find in a column, as the command hands on times in UTC."""
    if declared_kind(times.type) != "text":
        return getattr(times.type, "tz", None)
    if not known_text(times).map(dates.has_zone).first_hit():
        return None
    offsets, _ = known_text(times).map(offsets_in).distinct()
    return only_offset(offsets, times.name)


def _find_roles(file: InputFile, options: FitOptions) -> dict[str, FileColumn]:
    """Return the column of each given option among `_ROLES`. No column may have two roles."""
    roles: dict[str, FileColumn] = {}
    for role in _ROLES:
        name = getattr(options, role)
        if name is None:
            continue
        column = file.column(name, f"named in {flag(role)}")
        for other_role, other_column in roles.items():
            if other_column == column:
                raise ParameterError(
                    "{column!r} cannot be both {first} and {second}.",
                    "Name another column for one of them.",
                    parameter=role,
                    column=column.name,
                    first=flag(other_role),
                    second=flag(role),
                )
        roles[role] = column
    return roles


def _as_group_ids(column: FileColumn, folds: mf.Folds, seed: int) -> FileColumn:
    """Read the column of --group as ids that spread its groups evenly over the folds."""
    text = column.map(as_level_text).map(tidy).map(pc.fill_null, "")
    groups, _ = text.distinct()
    if len(groups) < 2:
        raise DataError(
            "--group {column} has a single value, so no row could see any other.",
            "Name a column with at least two.",
            parameter="group",
            column=column.name,
        )
    ids = pa.array(_ids_for_each_fold(folds, len(groups), seed))
    return text.map(pc.index_in, groups).map(ids.take)


def _ids_for_each_fold(folds: mf.Folds, n_ids: int, seed: int) -> np.ndarray:
    """Return shuffled ids, of which equally many lead to each fold."""
    n_folds = folds.n_folds
    # So many candidates leave no real chance that a fold gets fewer than its share.
    fold_of_id = folds.fold_of(np.arange(2 * n_ids + 50 * n_folds), seed)
    share = n_ids // n_folds + 1
    by_fold = [np.flatnonzero(fold_of_id == fold)[:share] for fold in range(n_folds)]
    in_turn = np.stack(by_fold, 1).ravel()[:n_ids]
    return np.random.default_rng(seed).permutation(in_turn)


def _text_at(column: FileColumn, rows: np.ndarray | None) -> pa.Array:
    return column.map(as_csv_text).at(rows)


def _is_no_weight(weights: pa.Array) -> pa.Array:
    """Tell for each weight whether it is missing, infinite or negative."""
    numbers = weights.cast(pa.float64(), safe=False).fill_null(-1)
    return pc.or_(pc.invert(pc.is_finite(numbers)), pc.less(numbers, 0))

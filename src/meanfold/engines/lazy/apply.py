"""Encoding new rows on an engine."""

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import SIZE, Lazy, Native, Relation
from meanfold.engines.lazy.encode import Result
from meanfold.engines.lazy.evidence_columns import WEIGHT, Parts, constants, tally
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes.past import BoundPast, with_time
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells, look_up
from meanfold.engines.lazy.source import Source, count_of
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import listed, refuse_unseen
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import require_columns
from meanfold.state.fitted import Fitted


def transform(fitted: Fitted, X: Native) -> Native:
    plan, source = fitted.plan, _read_new_rows(fitted, X)
    require_result_names(plan, source)
    members = Members(plan, source)
    rows, uploads = members.added_to(source.frame), Uploads(fitted, members)
    bound: BoundScheme = _AllTrainingRows(uploads)
    if (past := plan.past) and fitted.timeline:
        rows, clock = with_time(source, rows, past)
        past.require_family(fitted.timeline.family, clock.family)
        bound = BoundPast(fitted, members, rows, clock, uploads.history)
        if past.stale == "error":
            past.require_fresh(source.engine.number(rows, count_of(bound.is_stale)))
    result = Result(fitted, members, bound, rows)
    for family in plan.families:
        if family[0].joint:
            _encode_joint(result, uploads, family[0])
            continue
        if plan.options.refuse_unseen:
            for key in family:
                _require_seen(members, rows, key, uploads.totals(key))
        result.encode(family)
    return result.to_native()


def _read_new_rows(fitted: Fitted, X: Native) -> Source:
    source, columns = Source(X), fitted.plan.columns
    if fitted.named:
        require_columns(fitted.plan, source.names)
    elif len(source.names) == len(columns):
        source.rename(columns)
    else:
        raise ValueError(
            f"X has {len(source.names)} columns, but the encoder was fitted on {len(columns)} "
            f"without names, which are matched by position: {listed(columns)}."
        )
    return source


def require_result_names(plan: Plan, source: Source) -> None:
    labels = [name for name in plan.label_columns if name in source.names]
    source.require_distinct([*plan.order, *dict.fromkeys(labels)])


class _AllTrainingRows(BoundScheme):
    """A new row sees all training rows."""

    def __init__(self, uploads: Uploads) -> None:
        self.uploads, self.overall = uploads, constants(uploads.fitted.plan, uploads.fitted.overall)

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleCells]:
        members, table = self.uploads.members, self.uploads.totals(key)
        names = [name for name in table.frame.collect_schema() if name in self.overall]
        frame, parts = look_up(members.engine, frame, table, members.on(key), names, prefix)
        return frame, VisibleCells([parts])


def _encode_joint(result: Result, uploads: Uploads, key: Key) -> None:
    fitted, members, plan = uploads.fitted, uploads.members, uploads.fitted.plan
    looked_up: list[Parts] = []
    for part, own in zip(key.parts, fitted.joints[key.name], strict=True):
        parts = {WEIGHT: own.weight} | {f"effect{i}": each for i, each in enumerate(own.effects)}
        table = uploads.by_level(part, own.levels, parts)
        if plan.options.refuse_unseen:
            _require_seen(members, result.rows, part, table)
        prefix = f"joint{plan.keys.index(key)}_{len(looked_up)}"
        result.frame, found = look_up(
            members.engine, result.frame, table, members.on(part), list(parts), prefix
        )
        looked_up.append(found)
    known = nw.sum_horizontal(each[WEIGHT] for each in looked_up) > 0
    for output in plan.outputs[key.name]:
        column = output.measure.column
        score = nw.sum_horizontal(each[f"effect{column}"] for each in looked_up)
        score += float(fitted.means[column])
        if plan.options.unseen is not None:
            score = nw.when(known).then(score).otherwise(plan.options.unseen)
        result.outputs[output.name] = score


def _require_seen(members: Members, rows: Lazy, key: Key, table: Relation) -> None:
    engine, on = members.engine, members.on(key)
    entries = members.entries(key, rows)
    levels = tally(entries.drop_nulls(on) if key.items else entries, on, {})
    unseen = engine.look_up(levels, table, on, {WEIGHT: "seen"}).filter(nw.col("seen").is_null())
    if count := engine.number(unseen, nw.col(SIZE).sum()):
        [example] = engine.fetch(unseen.head(1), on).to_pylist()
        refuse_unseen(key.name, count, list(example.values()))

"""Encoding rows under `Past` one by one, each from the history as of its own time."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Operand
from meanfold.data.frames import Frame
from meanfold.engines.memory.apply import Watch, require_seen
from meanfold.engines.memory.result import Result
from meanfold.engines.row.layers import Layers
from meanfold.engines.row.program import Row, item_finder, number_finder
from meanfold.engines.row.windows import Run, Windows
from meanfold.errors import refuse_unseen
from meanfold.evidence.sums import Evidence
from meanfold.keys import Coded, ItemEntries, ItemsKey, Key
from meanfold.plan.outputs import Measure
from meanfold.schemes.times import Ticks
from meanfold.state.evaluation import ByMeasure, evaluate


class PastProgram:
    """An encoder's outputs as functions of a time, and of the code of each level in each layer."""

    def __init__(self, layers: Layers) -> None:
        assert layers.timeline
        self._layers = layers
        self._timeline = layers.timeline
        self._plan = plan = layers.base.fitted.plan
        self._keys = [key for key in plan.keys if not isinstance(key, ItemsKey)]
        self._names = [output.name for key in self._keys for output in plan.outputs[key.name]]
        self._values = self._recorded(self._keys)
        self._values_of_item = {
            key: self._recorded([key]) for key in plan.keys if isinstance(key, ItemsKey)
        }
        self._blank = dict.fromkeys(plan.encoded, 0.0)
        self._finders: list[Callable[[Row], int]] | None = None
        self._numbers = [(key.name, number_finder(key.members[0])) for key in plan.number_keys]

    def run(self, row: Row, time: Ticks) -> dict[str, float]:
        """Return the outputs of a row whose time the timeline has accepted."""
        if self._finders is None:  # A table of rows does without them.
            layers = self._layers.each
            self._finders = [layer.finder(key) for key in self._keys for layer in layers]
        codes = [find(row) for find in self._finders]
        if self._plan.options.refuse_unseen:
            self._require_seen(row, codes)
        encoded = self._blank.copy()
        encoded.update(zip(self._names, self._values(time, *codes), strict=True))
        for key in self._values_of_item:
            encoded.update(self._summaries(key, row, time))
        for name, find_number in self._numbers:
            encoded[name] = find_number(row)
        return encoded

    def _require_seen(self, row: Row, codes: list[int]) -> None:
        remaining = iter(codes)
        for key in self._keys:
            if not self._is_seen(key, [next(remaining) for _ in self._layers.each]):
                refuse_unseen(key.name, 1, [row[name] for name in key.columns])

    def _is_seen(self, key: Key, codes: Sequence[Operand]) -> Operand:
        """Say whether any layer has a level, given its code, or an array of codes, in each."""
        sizes = [len(layer.runs(key).levels) for layer in self._layers.each]
        return reduce(operator.or_, map(operator.lt, codes, sizes))

    def _summaries(self, key: ItemsKey, row: Row, time: Ticks) -> dict[str, float]:
        dictionaries = [layer.runs(key).levels.members[0] for layer in self._layers.each]
        found = [item_finder(key.spec, dictionary)(row) for dictionary in dictionaries]
        codes = {item: [by_item[item] for by_item in found] for item in found[0]}
        if self._plan.options.refuse_unseen:
            unseen = [item for item in codes if not self._is_seen(key, codes[item])]
            if unseen:
                refuse_unseen(key.name, len(unseen), unseen[:1])
        by_output = np.array([self._values_of_item[key](time, *each) for each in codes.values()]).T
        entries = ItemEntries(dictionaries[0], np.arange(len(codes)), np.array([len(codes)]))
        outputs = self._plan.outputs[key.name]
        summaries = np.empty((len(outputs), 1))
        for measure, position in self._first_outputs(key).items():
            into = {
                str(output.reduce): summary
                for output, summary in zip(outputs, summaries, strict=True)
                if output.measure == measure
            }
            entries.summarise(by_output[position], None, into)
        return dict(zip([each.name for each in outputs], summaries[:, 0].tolist(), strict=True))

    def _first_outputs(self, key: Key) -> dict[Measure, int]:
        """Return the position, among the outputs of a key, of one that shows each measure."""
        return {output.measure: at for at, output in enumerate(self._plan.outputs[key.name])}

    def transform(self, frame: Frame, watch: Watch) -> Any:
        """Encode a table of a few rows, whose columns are read at once."""
        moments = self._timeline.read(frame)
        times = moments.times[moments.rank]
        self._timeline.require_labels_for(times)
        result = Result(self._plan, frame)
        found = {key: self._find(key, frame, watch) for key in self._plan.keys}
        codes = [coded.codes.tolist() for key in self._keys for coded in found[key]]
        by_output = zip(*map(self._values, times.tolist(), *codes), strict=True)
        for name, values in zip(self._names, by_output, strict=True):
            result.column(name)[:] = values
        for key, values_of_item in self._values_of_item.items():
            first = found[key][0]
            codes = [coded.codes.tolist() for coded in found[key]]
            by_item = np.array(list(map(values_of_item, first.spread(times).tolist(), *codes)))
            for measure, position in self._first_outputs(key).items():
                result.write(key, measure, by_item[:, position], None, first.items)
        return result.to_native()

    def _find(self, key: Key, frame: Frame, watch: Watch) -> list[Coded]:
        """Find the rows' levels in each layer, and refuse or report those that none has."""
        found = [key.find(frame, layer.runs(key).levels) for layer in self._layers.each]
        is_seen = self._is_seen(key, [coded.codes for coded in found])
        # Both tests ask only which levels are unseen, so any other code serves for the rest.
        coded = found[0]._replace(codes=np.where(is_seen, 0, found[0].codes))
        if self._plan.options.refuse_unseen:
            require_seen(key, coded, frame)
        else:
            watch(key, coded)
        return found

    def _recorded(self, keys: Sequence[Key]) -> Callable[..., list[float]]:
        """Return the function that gives the value of each output of some keys."""
        plan, layers = self._plan, self._layers.each
        windows = Windows(self._timeline)
        overall = cache(partial(windows.overall, layers))
        estimates: dict[str | None, ByMeasure] = {None: {}}
        results = []
        for key in keys:
            codes = [windows.recorder.argument() for _ in layers]
            estimates[key.name] = {}
            values: ByMeasure = {}
            for window, stretch in enumerate(windows.stretches):
                runs = [
                    windows.run(layer, layer.runs(key), code, stretch)
                    for layer, code in zip(layers, codes, strict=True)
                ]
                window_estimates, window_values = evaluate(
                    plan,
                    self._layers.base.fitted.shrinkages[key.path],
                    [measure for measure in plan.measures[key.name] if measure.window == window],
                    level=cache(partial(_evidence, windows, runs, windows.half_life(window))),
                    overall=overall,
                    scale=1.0,
                    parents=estimates[key.parent],
                    ops=windows.recorder.ops,
                )
                estimates[key.name] |= window_estimates
                values |= window_values
            results += [values[output.measure] for output in plan.outputs[key.name]]
        return windows.recorder.function(results)


def _evidence(windows: Windows, runs: list[Run], half_life: Ticks | None, column: int) -> Evidence:
    return windows.added([windows.seen(run, column, half_life) for run in runs], half_life)

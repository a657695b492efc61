"""How the search keeps rows from each other, so that a gain on them is a gain on new rows.

Candidates are encoded by the user's scheme, so a cross that only recognises a group or a day gains
nothing. A *block* is a set of rows that never see each other's labels and may be alike for reasons
of their own: a group, a set of copies, a fold that the user gave, or a moment under `Past`.
"""

from functools import cached_property

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.engines.memory import Training
from meanfold.errors import ParameterError
from meanfold.keys import Plain
from meanfold.levels import Dictionary, number_combinations
from meanfold.schemes import Folds, Past, Scheme, Splitter
from meanfold.schemes.copies import dependent_rows
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.labels import Labels

_FEWEST_ROWS_TO_HALVE = 1000
"""A boosted model on half of fewer rows is too noisy to judge weak keys."""

_FEWEST_BLOCKS_TO_HALVE = 20
"""The largest block must fit this often into the rows, or the halves would hinge on a few."""


class HoldOut:
    """Which of the sampled rows see each other's labels, and on which of them gain is measured.

    ``chosen`` are the positions of those rows in ``training``. ``frame`` and ``labels`` hold them.
    """

    def __init__(self, training: Training, chosen: Integers, frame: Frame, labels: Labels) -> None:
        copies = _loose_copies(training)
        groups = training.rows.groups if copies is None else copies
        if groups is not None:
            groups = groups[chosen]
        self.rows = TrainingRows(frame, labels, groups, training.rows.seed)
        self.scheme = _scheme_for(training, chosen, has_copies=copies is not None)
        self.bound = self.scheme.bind(self.rows)
        self._n_rows = len(chosen)

    @cached_property
    def blocks(self) -> Integers | None:
        """The block of each row, or None if the rows are independent.

        Under `Past`, the numbers rise with time.
        """
        frame = self.rows.frame
        if isinstance(self.scheme, Past):
            return self.scheme.moments(frame)[0].rank
        if self.bound.groups is None and self.scheme.columns:
            folds = Plain(self.scheme.columns[0]).fitted_to(frame).read(frame)
            return Dictionary.of(folds)[1]
        return self.bound.groups

    @cached_property
    def judged(self) -> Integers | slice:
        """The rows on which gain is measured. Under `Past` the later half is most like new rows."""
        if not isinstance(self.scheme, Past) or self.blocks is None:
            return slice(None)
        middle_moment = np.sort(self.blocks)[self._n_rows // 2]
        return np.flatnonzero(self.blocks >= middle_moment)

    def clusters(self, codes: Integers, n_levels: int) -> Integers | None:
        """A number for the rows of each level within each block, whose errors may go together."""
        if self.blocks is None:
            return None
        n_blocks = int(self.blocks.max()) + 1
        return number_combinations([codes, self.blocks], [n_levels, n_blocks])[0]

    @property
    def has_few_splits(self) -> bool:
        """Whether the scheme is a few splits, so that a key can be fitted afresh in each."""
        if not self.scheme.has_splits:
            return False
        try:
            next(self.bound.splits())
        except ParameterError:  # There are too many folds.
            return False
        return True

    @property
    def can_be_halved(self) -> bool:
        """Whether `halves` would be a fair test, with enough rows and blocks in each half."""
        if isinstance(self.scheme, Splitter):
            # A splitter that does not test every row once may stand for an order in time.
            n_tested = sum(len(test) for _, test in self.bound.splits())
            if n_tested != self._n_rows:
                return False
        largest_block = 1 if self.blocks is None else int(np.bincount(self.blocks).max())
        return self._n_rows >= max(_FEWEST_ROWS_TO_HALVE, _FEWEST_BLOCKS_TO_HALVE * largest_block)

    def halves(self, most_rows: int, rng: np.random.Generator) -> list[tuple[Integers, Integers]]:
        """Pairs of rows to train on and rows to test on, which share no block.

        Of at most ``most_rows`` rows, each half is tested on a model of the other. Under `Past`,
        those rows are the latest, and only the later half is tested.
        """
        blocks = np.arange(self._n_rows) if self.blocks is None else self.blocks
        goes_forward = isinstance(self.scheme, Past)
        turns = blocks if goes_forward else rng.permutation(blocks.max() + 1)[blocks]
        rows = np.argsort(turns, kind="stable")[-most_rows:]
        middle = len(rows) // 2
        # The cut moves back to the start of the middle row's block, unless that empties a half.
        start_of_block = int(np.searchsorted(turns[rows], turns[rows[middle]]))
        cut = start_of_block if start_of_block > 0 else middle
        first, second = rows[:cut], rows[cut:]
        if goes_forward:
            return [(first, second)]
        return [(first, second), (second, first)]


def _loose_copies(training: Training) -> Integers | None:
    """A number that rows share with their copies, unless groups, times or given folds decide.

    Left apart, a wide cross or a text would find a row's own label in its copy.
    """
    plan = training.plan
    rows = training.rows
    if rows.groups is not None or plan.scheme.columns:
        return None
    return dependent_rows(rows.frame, plan.columns, plan.sources, rows.labels)


def _scheme_for(training: Training, chosen: Integers, *, has_copies: bool) -> Scheme:
    """The scheme under which the chosen rows are searched: the user's, wherever that will do."""
    scheme = training.plan.scheme
    if scheme.leaves_one_out:  # Two of its columns can spell out the label, which looks like gain.
        return Folds()
    if has_copies and not scheme.is_dealt:  # It could not keep the copies together.
        return Folds()
    if isinstance(scheme, Splitter):
        return _splitter_within(scheme, training.rows, chosen)
    return scheme


def _splitter_within(splitter: Splitter, rows: TrainingRows, chosen: Integers) -> Splitter:
    """The splits of all the rows, cut down to the chosen ones and numbered as those are."""
    place_in_sample = np.full(rows.frame.n_rows, -1)
    place_in_sample[chosen] = np.arange(len(chosen))

    def within_sample(part: Integers) -> Integers:
        places = place_in_sample[part]
        return places[places >= 0]

    splits = splitter.bind(rows).splits()
    return Splitter([(within_sample(train), within_sample(test)) for train, test in splits])

"""The record of a fit: everything that an estimator has learned, in one frozen object.

An estimator keeps its record in one attribute. A method that changes the estimator builds a new
record and assigns it last, so a call that fails or is interrupted leaves the old one whole. A
method that reads takes the record once, so all that it sees is of one fit, and it needs no lock.
"""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, Self

from meanfold import refresh, storage
from meanfold.alarms import Alarms
from meanfold.engines.row import Server
from meanfold.engines.row.layers import Layer, Layers
from meanfold.refresh import tail
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import public_attributes


@dataclass(frozen=True, eq=False)
class Selection:
    """The keys that a selector chose at fit.

    A selector is code, which a file cannot hold and a pickle often cannot. So both hold the chosen
    keys in its place, and later chunks are compared with those too.
    """

    asked: object = None
    """The very object that the ``keys`` parameter was at fit."""
    chosen: list[Any] | None = None
    """The keys that it stood for, or None if it held no selector."""

    def applied_to(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return ``params`` with the chosen keys, unless ``keys`` was set anew after the fit."""
        if self.chosen is not None and params["keys"] is self.asked:
            return {**params, "keys": self.chosen}
        return dict(params)


@dataclass(frozen=True, eq=False)
class Record:
    """All that a fitted estimator knows."""

    fitted: Fitted
    """The levels and evidence, but for a tail and events. Readers call `whole` or `applied`."""
    params: dict[str, Any]
    """The estimator's parameters at the fit, with the chosen keys in place of a selector."""
    alarms: Alarms
    """What ``transform`` needs in order to warn of training rows and of unseen levels."""
    selection: Selection = field(default_factory=Selection)
    """What a selector in ``keys`` chose."""
    attributes: Mapping[str, Any] = field(init=False)
    """The public fitted attributes, such as ``classes_``, by name."""
    server: Server = field(init=False)
    """The engine of ``transform_one``, which builds its look-up tables at the first call."""
    layers: InitVar[Layers | None] = None
    """``fitted`` with the tail of its latest chunks, if it has one. ``replace`` leaves this out."""

    def __post_init__(self, layers: Layers | None) -> None:
        layers = layers or Layers(Layer(self.fitted), None, tail.joined)
        attributes = public_attributes(tail.with_totals(self.fitted, layers.tail))
        # These are not cached properties, since two threads could then each make a server, and an
        # event that one of the servers had observed would be lost.
        object.__setattr__(self, "attributes", attributes)
        object.__setattr__(self, "server", self._new_server(layers))

    @classmethod
    def of_fit(cls, fitted: Fitted, params: Mapping[str, Any], alarms: Alarms) -> Self:
        """Make the record of a new fit, which an estimator with ``params`` has just made."""
        selection = Selection(params["keys"], fitted.plan.selected)
        at_fit = selection.applied_to(params)
        for name, value in at_fit.items():
            if isinstance(value, list | dict):  # The user may go on to call keys.append(...).
                at_fit[name] = copy(value)
        return cls(fitted, at_fit, alarms, selection)

    def whole(self) -> Fitted:
        """Return the state that is saved and refreshed."""
        return self.server.layers.whole()

    def applied(self) -> Fitted:
        """Return the state that is applied to new rows and exported."""
        return self.whole()

    def for_next_chunk(self) -> Fitted:
        """Return a state by which a chunk can be read, though it may lack the tail's levels."""
        return tail.with_totals(self.fitted, self.server.layers.tail)

    def with_chunk(self, chunk: Fitted, alarms: Alarms | None = None) -> Self:
        """Return the record with more rows. A long history keeps a few of them in a tail."""
        layers = self.server.layers
        if tail.takes_tail(self.fitted):
            grown = tail.grown_tail(self.fitted, layers.tail, [*self._unadded(), chunk])
            if grown is not None:
                layers = Layers(layers.base, grown, tail.joined)
                return replace(self, alarms=alarms or self.alarms, layers=layers)
        return self.refreshed(refresh.add(self.whole(), chunk, reestimate=False), alarms)

    def _unadded(self) -> list[Fitted]:
        """Return the states of any rows that the server holds besides its layers."""
        return []

    def refreshed(self, fitted: Fitted, alarms: Alarms | None = None, **params: Any) -> Self:
        """Return the record of the same fit after a change in place, such as one more chunk.

        The alarms stay unless new ones are given. ``params`` are those that the change has set.
        """
        return replace(
            self,
            fitted=refresh.with_origin(fitted, self.whole()),
            params=self.params | params,
            alarms=alarms or self.alarms,
        )

    def require_unchanged(self, params: Mapping[str, Any]) -> None:
        """Refuse to add or take out rows if the estimator's ``params`` are not those of the fit."""
        refresh.require_unchanged(self.params, self.selection.applied_to(params))

    def saved(self, notes: dict[str, Any]) -> storage.Saved:
        """Return what a file or a pickle holds of this record."""
        return storage.Saved(self.whole(), self.params, self.alarms, notes)

    def _new_server(self, layers: Layers) -> Server:
        return Server(layers)

    def __copy__(self) -> Self:
        """Share the state, which never changes, but not the server, which may observe events."""
        return replace(self, layers=self.server.layers)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the selection too, so that it knows the copied estimator's ``keys`` again."""
        return replace(self, fitted=self.whole(), selection=deepcopy(self.selection, memo))

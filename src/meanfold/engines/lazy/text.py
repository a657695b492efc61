"""The `meanfold.data.spelled.expressions.TextOps` of lazy frames."""

from collections.abc import Mapping

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import Engine, Lazy


class LazyText:
    """Operations on text, as narwhals expressions.

    A value that may be used again becomes a column of the frame, so that it is computed once.
    """

    def __init__(self, engine: Engine, frame: Lazy) -> None:
        self._engine = engine
        self._frame = frame
        self._steps: list[str] = []

    def _kept(self, value: nw.Expr) -> nw.Expr:
        name = f"text_step{len(self._steps)}"
        self._steps.append(name)
        self._frame = self._frame.with_columns(value.alias(name))
        return nw.col(name)

    def frame_with(self, value: nw.Expr, into: str) -> Lazy:
        """Return the frame with a result in the column ``into``, and without the steps to it."""
        return self._frame.with_columns(value.alias(into)).drop(self._steps)

    def fits(self, text: nw.Expr, pattern: str) -> nw.Expr:
        return text.str.contains(pattern)

    def replaced(self, text: nw.Expr, pattern: str, new: str) -> nw.Expr:
        return self._kept(text.str.replace_all(pattern, new))

    def group(self, text: nw.Expr, pattern: str) -> nw.Expr:
        return self.replaced(text, pattern, self._engine.first_group)

    def joined(self, *texts: nw.Expr | str) -> nw.Expr:
        return nw.concat_str([nw.lit(text) if isinstance(text, str) else text for text in texts])

    def padded(self, digits: nw.Expr) -> nw.Expr:
        return self.group(self.joined("00", digits), "^.*(..)$")

    def looked_up(self, text: nw.Expr, table: Mapping[str, str]) -> nw.Expr:
        key = self._kept(text.str.to_lowercase())
        entries = [nw.when(key == one).then(nw.lit(entry)) for one, entry in table.items()]
        return self._kept(nw.coalesce(*entries))

    def number(self, text: nw.Expr) -> nw.Expr:
        return text.cast(nw.Float64)

    def where(self, condition: nw.Expr, then: nw.Expr, otherwise: nw.Expr | None = None) -> nw.Expr:
        chosen = nw.when(condition).then(then)
        return self._kept(chosen if otherwise is None else chosen.otherwise(otherwise))

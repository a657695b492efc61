"""The parameters of a search, checked."""

from collections.abc import Mapping
from typing import Any

from meanfold.plan.options import amount, one_of, whole_number
from meanfold.smoothing.blend import Sigmoid


class Limits:
    def __init__(self, params: Mapping[str, Any]) -> None:
        depth = params["max_depth"]
        bins = params["bins"] if isinstance(params["bins"], list | tuple) else [params["bins"]]
        self.max_new_columns = whole_number("max_new_columns", params["max_new_columns"], 0)
        self.max_candidates = whole_number("max_candidates", params["max_candidates"], 0)
        self.max_depth = None if depth is None else whole_number("max_depth", depth, 1)
        self.max_rows = whole_number("max_rows", params["max_rows"], 100)
        self.bins = tuple(whole_number("Each entry of bins", count, 2) for count in bins)
        self.tokens = one_of("tokens", params["tokens"], (True, False))
        if isinstance(params["smooth"], Sigmoid):  # A Tokens key would refuse it.
            self.tokens = False
        self.column_cost = amount("column_cost", params["column_cost"])
        self.progress = one_of("progress", params["progress"], ("auto", True, False))

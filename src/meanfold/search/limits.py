"""The parameters of a search, checked."""

import math
import numbers
from collections.abc import Mapping
from typing import Any


class Limits:
    def __init__(self, params: Mapping[str, Any]) -> None:
        depth, cost = params["max_depth"], params["column_cost"]
        if not isinstance(cost, numbers.Real) or not 0 <= float(cost) < math.inf:
            raise ValueError(f"column_cost must be a number of 0 or more, not {cost!r}.")
        bins = params["bins"] if isinstance(params["bins"], list | tuple) else [params["bins"]]
        self.max_new_columns = whole_number("max_new_columns", params["max_new_columns"], 0)
        self.max_candidates = whole_number("max_candidates", params["max_candidates"], 0)
        self.max_depth = None if depth is None else whole_number("max_depth", depth, 1)
        self.max_rows = whole_number("max_rows", params["max_rows"], 100)
        self.bins = tuple(whole_number("Each entry of bins", count, 2) for count in bins)
        if params["tokens"] not in (True, False):
            raise ValueError(f"tokens must be True or False, not {params['tokens']!r}.")
        self.tokens = bool(params["tokens"])
        self.column_cost = float(cost)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)

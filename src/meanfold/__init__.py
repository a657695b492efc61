"""Target encoding that is leak-free by default.

Everything is under ``import meanfold as mf``. Start with `TargetEncoder`: keys such as `Cross` say
what it encodes, and schemes such as `Folds` and `Past` say whose labels a row may see.
`AutoTargetEncoder` finds the keys by itself, and `Aggregator` adds statistics that need no label.
`Features` puts several side by side. `audit` and `compare` check the result. Names that the manual
does not mention are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Public names are imported on first use, so that the command line starts without scikit-learn. Each
# is therefore listed twice: here for type checkers and editors, and below for __getattr__.
if TYPE_CHECKING:
    from meanfold.aggregator import Aggregator as Aggregator
    from meanfold.averaging import average_models as average_models
    from meanfold.data.versions import __version__ as __version__
    from meanfold.encoder import TargetEncoder as TargetEncoder
    from meanfold.errors import DataError as DataError
    from meanfold.errors import FileError as FileError
    from meanfold.errors import InstallError as InstallError
    from meanfold.errors import LeakageWarning as LeakageWarning
    from meanfold.errors import MeanfoldError as MeanfoldError
    from meanfold.errors import MeanfoldWarning as MeanfoldWarning
    from meanfold.errors import ParameterError as ParameterError
    from meanfold.errors import UnseenWarning as UnseenWarning
    from meanfold.errors import UnsupportedError as UnsupportedError
    from meanfold.errors import WrongTypeError as WrongTypeError
    from meanfold.features import Features as Features
    from meanfold.keys import Bins as Bins
    from meanfold.keys import Calendar as Calendar
    from meanfold.keys import Cross as Cross
    from meanfold.keys import Days as Days
    from meanfold.keys import Exact as Exact
    from meanfold.keys import Hierarchy as Hierarchy
    from meanfold.keys import Items as Items
    from meanfold.keys import Joint as Joint
    from meanfold.keys import Number as Number
    from meanfold.keys import OptimalBins as OptimalBins
    from meanfold.keys import Spans as Spans
    from meanfold.keys import Tokens as Tokens
    from meanfold.loading import load as load
    from meanfold.schemes import Expanding as Expanding
    from meanfold.schemes import Folds as Folds
    from meanfold.schemes import LeaveOneOut as LeaveOneOut
    from meanfold.schemes import Past as Past
    from meanfold.search import AutoTargetEncoder as AutoTargetEncoder
    from meanfold.search import suggest_keys as suggest_keys
    from meanfold.smoothing.blend import Sigmoid as Sigmoid
    from meanfold.state.layout import Input as Input
    from meanfold.state.layout import Layout as Layout
    from meanfold.validation import audit as audit
    from meanfold.validation import compare as compare
    from meanfold.validation import scorecard as scorecard

_NAMES_BY_MODULE = {
    "aggregator": ["Aggregator"],
    "averaging": ["average_models"],
    "encoder": ["TargetEncoder"],
    "errors": [
        "DataError",
        "FileError",
        "InstallError",
        "LeakageWarning",
        "MeanfoldError",
        "MeanfoldWarning",
        "ParameterError",
        "UnseenWarning",
        "UnsupportedError",
        "WrongTypeError",
    ],
    "features": ["Features"],
    "keys": [
        "Bins",
        "Calendar",
        "Cross",
        "Days",
        "Exact",
        "Hierarchy",
        "Items",
        "Joint",
        "Number",
        "OptimalBins",
        "Spans",
        "Tokens",
    ],
    "loading": ["load"],
    "schemes": ["Expanding", "Folds", "LeaveOneOut", "Past"],
    "search": ["AutoTargetEncoder", "suggest_keys"],
    "smoothing.blend": ["Sigmoid"],
    "state.layout": ["Input", "Layout"],
    "validation": ["audit", "compare", "scorecard"],
}

# A type checker that saw __getattr__ would accept any name, however it is misspelt.
if not TYPE_CHECKING:
    __all__ = sorted(name for names in _NAMES_BY_MODULE.values() for name in names)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("meanfold.data.versions").__version__
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = getattr(import_module(f"meanfold.{module}"), name)
                globals()[name] = value  # Later uses find it without coming here.
                return value
        raise AttributeError(f"module 'meanfold' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

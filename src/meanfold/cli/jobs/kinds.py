"""All that the command asks about the kind of a key or a scheme."""

from meanfold.keys import ItemsKey, Key
from meanfold.schemes import Expanding, Folds, LeaveOneOut, Past, Scheme


def as_items(key: Key) -> ItemsKey | None:
    return key if isinstance(key, ItemsKey) else None


def scheme_title(scheme: Scheme) -> str:
    if isinstance(scheme, Folds) and scheme.column is None:
        return f"{scheme.n_folds} folds{f' by {scheme.by}' if scheme.by else ''}"
    return str(scheme)


def scheme_option(scheme: Scheme) -> str:
    """The option that asks for a scheme."""
    if isinstance(scheme, Folds):
        return f"--cv {scheme.n_folds}" if scheme.column is None else "--fold"
    options = {Past: "--time", LeaveOneOut: "--cv loo", Expanding: "--cv expanding"}
    return options.get(type(scheme), str(scheme))

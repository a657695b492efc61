"""Short ways to encode one key, named ``k``, with no smoothing unless asked for."""

import pandas as pd

import meanfold as mf


def levels(**labels):
    """``levels(a=[1, 0])`` is the key ``["a", "a"]`` and the target ``[1, 0]``."""
    key = [name for name, values in labels.items() for _ in values]
    return key, [value for values in labels.values() for value in values]


def _prepare(key, options):
    arguments = {name: options.pop(name, None) for name in ("sample_weight", "groups")}
    params = {
        name: options.pop(name) for name in mf.TargetEncoder().get_params() if name in options
    }
    encoder = mf.TargetEncoder(**{"keys": "k", "smooth": 0} | params)
    return encoder, pd.DataFrame({"k": key, **options}), arguments


def encode(key, y, **options):
    """The training rows' encoding. Options are parameters, arguments of fit or further columns."""
    encoder, X, arguments = _prepare(key, options)
    return encoder.fit_transform(X, y, **arguments)["k"].to_numpy()


def encode_new(key, y, new, **options):
    encoder, X, arguments = _prepare(key, options)
    encoder.fit_transform(X, y, **arguments)
    return encoder.transform(pd.DataFrame({"k": new}))["k"].to_numpy()

"""Encoders that look back in time, and the labels that reach them after they were fitted."""

from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from meanfold.errors import ParameterError
from meanfold.keys import column_name
from meanfold.schemes import scheme_of
from meanfold.validation.encoders import Encoder, chosen_by, is_ours, our_encoders
from meanfold.validation.labelled_rows import LabelledRows


def looks_back(encoder: Encoder) -> bool:
    return any(scheme_of(step.cv).time_column is not None for step in our_encoders(encoder))


def label_time_columns(data: LabelledRows, *encoders: Encoder) -> set[str]:
    """The columns that say when labels became known. No model would have them in time."""
    name_of = partial(column_name, data.frame.names, role="cv")
    schemes = (scheme_of(step.cv) for step in our_encoders(*encoders))
    timed = (scheme.resolve(name_of) for scheme in schemes if scheme.time_column is not None)
    return {name for scheme in timed for name in scheme.columns if name != scheme.time_column}


def refresh(encoder: Encoder, X: Any, y: Any, weights: Any) -> None:
    """Add labelled rows to each history. `Past` shows a row only the labels that precede it."""
    if is_ours(encoder):
        chosen_by(encoder).partial_fit(X, y, weights)
    elif isinstance(encoder, Pipeline):
        for place, (_, step) in enumerate(encoder.steps):
            if looks_back(step):
                refresh(step, encoder[:place].transform(X) if place else X, y, weights)
    else:
        raise ParameterError(
            "`history='refreshed'` cannot reach an encoder inside a {holder}.",
            "Give the encoder by itself, or as a step of a Pipeline.",
            parameter="history",
            holder=type(encoder).__name__,
        )

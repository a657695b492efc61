"""From parameters and columns to outputs: all that is settled before evidence is gathered.

`outputs` has the `Plan` that every estimator shares. `planning` makes that of a `TargetEncoder`,
and `aggregates` that of an `Aggregator`, from the checked parameters of `options`. `abilities`
says what works with what. `reading`, `weights` and `ids` judge the arguments of an encoder's fit.
"""

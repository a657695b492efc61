"""`Features`: encoders and aggregators side by side, as one estimator.

`estimator` has its thin methods. `fitting` fits the parts, and keeps from them the columns that
give the label away. `parts` holds the fitted ones, so that they change and are read as one.
`remainder` knows the columns that pass through, and `tables` joins the results.
"""

from meanfold.features.estimator import Features

__all__ = ["Features"]

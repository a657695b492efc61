"""Evidence that an encoding can be trusted: `audit`, `compare` and `scorecard`.

`audit` and `compare` take anyone's encoder, and begin alike:

1. `labelled_rows` reads the arguments, and keeps the rows that have a label.
2. `outer_splits` holds some rows out, to stand for new data.
3. `fitted_copy` fits a copy of the encoder on the others. `encoders` looks inside pipelines for it.
4. `encoded_rows` reads whatever the copy returns as numbers.

`comparison` then scores a model on those numbers, and the package `auditing` tests them for leaks.
`scorecards` stands apart: it only reads a pipeline that is already fitted.
"""

from meanfold.validation.auditing.leak_tests import Audit, audit
from meanfold.validation.comparison import compare
from meanfold.validation.scorecards import scorecard

__all__ = ["Audit", "audit", "compare", "scorecard"]

import warnings

import pytest


@pytest.fixture(autouse=True)
def without_advice():
    """These tables are tiny, and training rows are encoded again on purpose."""
    warnings.simplefilter("ignore", UserWarning)

import os

import pytest

from libraries import LIBRARIES

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(params=LIBRARIES)
def library(request):
    """The name of each in-memory frame library in turn."""
    return request.param

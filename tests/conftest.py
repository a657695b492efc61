import pytest

from libraries import LIBRARIES


@pytest.fixture(params=LIBRARIES)
def library(request):
    """The name of each in-memory frame library in turn."""
    return request.param

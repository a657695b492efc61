import os

import pytest

from libraries import LIBRARIES
from meanfold import InstallError
from meanfold.data import versions

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_addoption(parser):
    parser.addoption(
        "--skip-refused-versions",
        action="store_true",
        help="skip a test that needs a newer release of a library, as `make test-oldest` must",
    )


def pytest_configure(config):
    if config.getoption("--skip-refused-versions"):
        versions.InstallError = lambda *message, **fields: pytest.skip(
            str(InstallError(*message, **fields)), allow_module_level=True
        )
    config.addinivalue_line("markers", "on_training_rows: transforms training rows on purpose")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("on_training_rows"):
            item.add_marker(pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning"))


@pytest.fixture(params=LIBRARIES)
def library(request):
    """The name of each in-memory frame library in turn."""
    return request.param

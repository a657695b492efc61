import os

import pytest

from libraries import LIBRARIES

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def skip_what_needs_a_newer_release(monkeypatch):
    """``make test-oldest`` also runs on releases that are too old for engines and for SQL."""
    monkeypatch.setattr("meanfold.data.versions.MeanfoldError", lambda why, _: pytest.skip(why))


def pytest_configure(config):
    config.addinivalue_line("markers", "on_training_rows: transforms training rows on purpose")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("on_training_rows"):
            item.add_marker(pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning"))


@pytest.fixture(params=LIBRARIES)
def library(request):
    """The name of each in-memory frame library in turn."""
    return request.param

from dataclasses import dataclass

import pytest

from meanfold.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def meanfold(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder. Unless told, it must succeed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        result = Result(main([*line.split(), *more]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def refused(meanfold, tmp_path):
    """Run a command that must give one error and leave every file as it was; returns the error."""

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(line, *more):
        before = snapshot()
        result = meanfold(line, *more, status=1)
        assert snapshot() == before
        assert result.err.count("error: ") == 1
        return result.err.partition("error: ")[2]

    return run

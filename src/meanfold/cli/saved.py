"""The encoder's file, with the habits of its training file inside."""

from dataclasses import asdict, fields
from pathlib import Path

from meanfold.cli.values.cells import Habits
from meanfold.encoder import TargetEncoder, load

FILE_NAME = "encoder.meanfold"
_NOTE = "command_line"


def located(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def save_encoder(encoder: TargetEncoder, habits: Habits, path: Path) -> None:
    encoder.notes_ = {_NOTE: asdict(habits)}
    encoder.save(path)


def load_encoder(path: Path) -> tuple[TargetEncoder, Habits]:
    """An encoder that Python fitted has no habits."""
    encoder = load(located(path))
    noted = encoder.notes_.get(_NOTE, {})
    return encoder, Habits(**{f.name: noted[f.name] for f in fields(Habits) if f.name in noted})

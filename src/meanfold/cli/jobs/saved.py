"""The encoder's file, with how its training file was read."""

from dataclasses import asdict, fields
from pathlib import Path

from meanfold.cli.values.cells import ReadSettings
from meanfold.encoder import TargetEncoder, load

FILE_NAME = "encoder.meanfold"
_NOTE = "command_line"


def located(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def save_encoder(encoder: TargetEncoder, settings: ReadSettings, path: Path) -> None:
    encoder.notes_ = {_NOTE: asdict(settings)}
    encoder.save(path)


def load_encoder(path: Path) -> tuple[TargetEncoder, ReadSettings]:
    """An encoder that Python fitted has no settings."""
    encoder = load(located(path))
    if not isinstance(encoder, TargetEncoder):
        raise ValueError(f"{str(path)!r} holds an Aggregator, which only Python can apply.")
    noted = encoder.notes_.get(_NOTE, {})
    return encoder, ReadSettings(
        **{f.name: noted[f.name] for f in fields(ReadSettings) if f.name in noted}
    )

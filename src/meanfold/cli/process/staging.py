"""Outputs appear whole or not at all, and never in the place of an input."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from meanfold.cli.process.signals import handling_stops
from meanfold.cli.process.terminal import Refusal


@contextmanager
def staged(outputs: Sequence[Path], inputs: Sequence[Path], force: bool) -> Iterator[list[Path]]:
    """Give a draft path for each output, and move all drafts into place if nothing fails.

    The outputs share a folder. They are checked on entry, so that a refusal comes before the work.
    """
    if not outputs:
        yield []
        return
    _check(outputs, inputs, force)
    folder = outputs[0].parent.resolve()
    # A rename is atomic only within one file system, so the drafts stay near their place.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        drafts = tempfile.TemporaryDirectory(prefix=".meanfold-", dir=nearest)
    except OSError as error:
        raise Refusal(f"Cannot write into {nearest}: {error.strerror}.") from error
    with drafts:
        yield [Path(drafts.name, output.name) for output in outputs]
        _check(outputs, inputs, force)  # the work may have taken hours
        with handling_stops(lambda *_: None):  # new rows must never lie beside an old encoder
            folder.mkdir(parents=True, exist_ok=True)
            for output in outputs:
                Path(drafts.name, output.name).replace(folder / output.name)


def _check(outputs: Sequence[Path], inputs: Sequence[Path], force: bool) -> None:
    for output in outputs:
        for given in filter(Path.exists, inputs):
            if output.exists() and output.samefile(given):
                raise Refusal(f"{output} is an input and is never overwritten. Write elsewhere.")
            if output.resolve().is_relative_to(given.resolve()) and given.is_dir():
                raise Refusal(f"{output} would become part of the input {given}. Write elsewhere.")
    for output in outputs:
        if output.exists() and not output.is_file():
            raise Refusal(f"{output} exists and is not an ordinary file. Write elsewhere.")
        if output.exists() and not force:
            raise Refusal(f"{output} already exists. Add --force to replace it.")

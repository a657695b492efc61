"""Outputs appear whole or not at all, and never in the place of an input."""

import errno
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from meanfold.cli.options import STANDARD
from meanfold.cli.process.signals import handling_stops
from meanfold.cli.process.terminal import Refusal


@contextmanager
def staged(outputs: Sequence[Path], inputs: Sequence[Path], force: bool) -> Iterator[list[Path]]:
    """Give a draft path for each output, and move all drafts into place if nothing fails.

    The outputs share a folder. They are checked on entry, so that a refusal comes before the work.
    """
    if not outputs or STANDARD in outputs:
        with tempfile.TemporaryDirectory(prefix="meanfold-") as scratch:
            yield (drafts := [Path(scratch, "draft")][: len(outputs)])
            for draft in drafts:
                with draft.open("rb") as file:
                    shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()  # a failure must come before the report of success
        return
    _check(outputs, inputs, force)
    folder = outputs[0].parent.resolve()
    # A rename is atomic only within one file system, so the drafts stay near their place.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    # Files from a TemporaryDirectory would keep its owner-only rights on Windows.
    hidden = nearest / f".meanfold-{secrets.token_hex(8)}"
    try:
        hidden.mkdir()
    except OSError as error:
        raise Refusal(f"Cannot write into {nearest}: {error.strerror}.") from error
    try:
        yield (drafts := [hidden / output.name for output in outputs])
        _check(outputs, inputs, force)  # the work may have taken hours
        with handling_stops(lambda *_: None):  # new rows must never lie beside an old encoder
            folder.mkdir(parents=True, exist_ok=True)
            _replace_all(drafts, outputs)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Refusal(
            f"The disk is full: that of {nearest}, or of the temporary folder (TMPDIR). "
            "No output was changed."
        ) from error
    finally:
        shutil.rmtree(hidden, ignore_errors=True)


def _replace_all(drafts: Sequence[Path], outputs: Sequence[Path]) -> None:
    """The old files step aside until the last new one is in place, and come back if it is not."""
    aside: list[Path] = []
    with ExitStack() as undo:
        for draft, output in zip(drafts, outputs, strict=True):
            try:
                if output.exists() and output != outputs[-1]:
                    aside.append(output.replace(f"{output}{draft.parent.name}"))
                    undo.callback(aside[-1].replace, output)
                draft.replace(output)
                undo.callback(output.unlink)
            except OSError as error:
                raise Refusal(
                    f"Cannot replace {output}: {error.strerror}. If it is open in a program such "
                    "as Excel, close it. No output was changed."
                ) from error
        undo.pop_all()
    for old in aside:
        old.unlink()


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

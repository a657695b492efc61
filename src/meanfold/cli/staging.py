"""Making outputs appear whole or not at all, and never in the place of an input.

A command writes drafts into a hidden folder, and `staged` renames them once all are complete. An
error, a full disk or Ctrl-C before then leaves the old files as they were.
"""

import errno
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import FrameType

from meanfold.cli.options import STANDARD
from meanfold.errors import FileError

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
"""The signals of Ctrl-C, of ``kill`` and of a closed terminal. Windows lacks the last."""


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Send the signals that ask for a stop to ``handler`` while the block runs."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # No other thread gets signals.
            for stop in _STOP_SIGNALS:
                if signal.getsignal(stop) != signal.SIG_IGN:  # What nohup ignores stays ignored.
                    previous = signal.signal(stop, handler)
                    restore.callback(signal.signal, stop, previous)
        yield


def staged(
    outputs: Sequence[Path], inputs: Sequence[Path], *, force: bool
) -> AbstractContextManager[list[Path]]:
    """Give a draft path for each output, and move all drafts into place if the block succeeds.

    The outputs share a folder, or there is only standard output. They are checked on entry, so that
    a refusal comes before the work. ``force`` allows them to replace existing files.
    """
    if not outputs:
        return nullcontext([])
    if STANDARD in outputs:
        return _staged_for_standard_output()
    return _staged_for_files(outputs, inputs, force=force)


@contextmanager
def _staged_for_standard_output() -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory(prefix="meanfold-") as scratch:
        draft = Path(scratch, "draft")
        yield [draft]
        with draft.open("rb") as content:
            shutil.copyfileobj(content, sys.stdout.buffer)
        sys.stdout.buffer.flush()  # A failure must come before the report of success.


@contextmanager
def _staged_for_files(
    outputs: Sequence[Path], inputs: Sequence[Path], *, force: bool
) -> Iterator[list[Path]]:
    _require_free(outputs, inputs, force=force)
    folder = outputs[0].parent.resolve()
    # A rename is atomic only within one file system, so the drafts stay near their place.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    hidden = _new_hidden_folder(nearest)
    drafts = [hidden / output.name for output in outputs]
    try:
        yield drafts
        _require_free(outputs, inputs, force=force)  # The work may have taken hours.
        # Stops are ignored here, as new rows must never lie beside an old encoder.
        with handling_stops(lambda *_: None):
            folder.mkdir(parents=True, exist_ok=True)
            _replace_all(drafts, outputs)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise FileError(
            "The disk is full: that of {folder}, or of the temporary folder (TMPDIR). No output "
            "was changed.",
            "Make room, or write elsewhere.",
            folder=nearest,
        ) from error
    finally:
        shutil.rmtree(hidden, ignore_errors=True)


def _new_hidden_folder(parent: Path) -> Path:
    # Files from a TemporaryDirectory would keep its owner-only rights on Windows.
    hidden = parent / f".meanfold-{secrets.token_hex(8)}"
    try:
        hidden.mkdir()
    except OSError as error:
        raise FileError(
            "Cannot write into {folder}: {cause}.",
            "Write elsewhere.",
            folder=parent,
            cause=error.strerror,
        ) from error
    return hidden


def _replace_all(drafts: Sequence[Path], outputs: Sequence[Path]) -> None:
    """Rename each draft to its output, or none of them.

    The old files step aside until the last new one is in place, and come back if that fails.
    """
    old_files = []
    with ExitStack() as undo:
        for draft, output in zip(drafts, outputs, strict=True):
            try:
                if output.exists() and output != outputs[-1]:
                    old_file = output.replace(f"{output}{draft.parent.name}")
                    old_files.append(old_file)
                    undo.callback(old_file.replace, output)
                draft.replace(output)
                undo.callback(output.unlink)
            except OSError as error:
                raise FileError(
                    "Cannot replace {output}: {cause}.",
                    "If it is open in a program such as Excel, close it. No output was changed.",
                    output=output,
                    cause=error.strerror,
                ) from error
        undo.pop_all()
    for old_file in old_files:
        old_file.unlink()


def _require_free(outputs: Sequence[Path], inputs: Sequence[Path], *, force: bool) -> None:
    """Refuse outputs that would harm an input, or replace a file without ``force``."""
    for output in outputs:
        for input_ in filter(Path.exists, inputs):
            _require_apart(output, input_)
    for output in filter(Path.exists, outputs):
        if not output.is_file():
            raise FileError(
                "{output} exists and is not an ordinary file.", "Write elsewhere.", output=output
            )
        if not force:
            raise FileError("{output} already exists.", "Add --force to replace it.", output=output)


def _require_apart(output: Path, input_: Path) -> None:
    if output.exists() and output.samefile(input_):
        raise FileError(
            "{output} is an input and is never overwritten.", "Write elsewhere.", output=output
        )
    if input_.is_dir() and output.resolve().is_relative_to(input_.resolve()):
        raise FileError(
            "{output} would become part of the input {input}.",
            "Write elsewhere.",
            output=output,
            input=input_,
        )

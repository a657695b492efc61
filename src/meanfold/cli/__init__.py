"""The ``meanfold`` command, which takes files to the library and its results back to files.

`app` declares the commands, and `commands` does their work with three packages: `files` reads and
writes the formats, `values` makes numbers, dates and levels of a file's text, and `jobs` joins both
to an encoder. This module runs the command, and turns whatever ends it into an exit status.
"""

import io
import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from meanfold.cli.app import app
from meanfold.cli.messages import explain, note, worded
from meanfold.cli.staging import handling_stops

_STOPPED_BY_SIGNAL = 128
"""By the custom of shells, the status of a stopped program is this plus the signal's number."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, by default with the process's arguments, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signals: list[int] = []

    def stop(signal: int, _: FrameType | None) -> None:
        signals.append(signal)
        if len(signals) == 1:  # A second Ctrl-C must not cut the cleaning up short.
            raise KeyboardInterrupt

    status = 0
    with handling_stops(stop), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(worded(message), "warning")
        try:
            app(arguments, prog_name="meanfold")
        except SystemExit as end:
            status = int(end.code or 0)
        except (Exception, KeyboardInterrupt) as error:
            # After a signal, any error only means the stop: DuckDB turns it into one of its own.
            if not signals:
                message = explain(error)
                if message is None:
                    error.add_note("This is a bug in meanfold. Please report it with this text.")
                    raise
                note(message, "error")
            status = 1
    if signals and status:
        note("no file was left half written.", "stopped")
        return _STOPPED_BY_SIGNAL + signals[0]
    return status

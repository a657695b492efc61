"""The ``meanfold`` command: a thin layer that takes files to the library and back."""

import io
import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from meanfold.cli.app import app
from meanfold.cli.messages import explain, worded
from meanfold.cli.process.signals import handling_stops
from meanfold.cli.process.terminal import note


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, by default with the process's arguments, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stops: list[int] = []

    def stop(signal: int, _: FrameType | None) -> None:
        stops.append(signal)
        if len(stops) == 1:  # a second Ctrl-C must not cut the cleaning up short
            raise KeyboardInterrupt

    status = 0
    with handling_stops(stop), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(worded(message), "warning")
        try:
            app(arguments, prog_name="meanfold")
        except SystemExit as end:
            status = int(end.code or 0)
        except (Exception, KeyboardInterrupt) as error:
            # DuckDB turns an interrupt into an error of its own.
            if not stops:
                if (message := explain(error)) is None:
                    error.add_note("This is a bug in meanfold. Please report it with this text.")
                    raise
                note(message, "error")
            status = 1
    if stops and status:
        note("no file was left half written.", "stopped")
        return 128 + stops[0]
    return status

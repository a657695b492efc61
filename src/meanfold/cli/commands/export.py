"""``meanfold export``."""

import sys
from pathlib import Path

from meanfold.cli.jobs.saved import load_encoder, located
from meanfold.cli.process.staging import staged
from meanfold.cli.process.terminal import Refusal, printable, say


def run(
    saved: Path,
    dialect: str | None,
    table: str,
    prefix: str | None,
    create: bool,
    onnx: bool,
    out: Path | None,
    force: bool,
) -> None:
    if onnx == (dialect is not None):
        raise Refusal("Give either --sql with a dialect, or --onnx.")
    if onnx and prefix is not None:
        raise Refusal("--lookup-prefix goes with --sql. An ONNX model holds its own levels.")
    if create and prefix is None:
        raise Refusal("--create-tables needs --sql and --lookup-prefix, which names the tables.")

    def exported() -> bytes:
        encoder, _ = load_encoder(saved)
        if dialect is None:
            return bytes(encoder.to_onnx().SerializeToString())
        if create and prefix is not None:
            return "".join(f"{sql};\n" for sql in encoder.lookup_sql(prefix, dialect)).encode()
        return f"{encoder.to_sql(table, dialect, lookup_prefix=prefix)}\n".encode()

    if out is None and not onnx:
        if sys.stdout.isatty():
            print(printable(exported().decode()), end="")
        else:  # a redirected query must match the levels, whatever the locale
            sys.stdout.buffer.write(exported())
        return
    out = out or located(saved).with_suffix(".onnx")
    with staged([out], [located(saved)], force) as (draft,):
        draft.write_bytes(exported())
    say(f"Wrote {out}")

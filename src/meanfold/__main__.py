"""The entry point of the ``meanfold`` command, which is also ``python -m meanfold``."""

import gc
from importlib.util import find_spec

_FULL_COLLECTION_AFTER = 1000
"""So many smaller collections of garbage come before a full one. Python's default is 10."""


def main() -> int:
    """Run the command, and return its exit status."""
    # The library can be installed without DuckDB. Importing the command would then fail with a
    # traceback, so it is imported only after this check.
    if find_spec("duckdb") is None:
        raise SystemExit(
            "error: The meanfold command needs DuckDB, which is not installed. In a clone of "
            "meanfold, run: pip install .\n"
            "Where DuckDB has no wheel, as on free-threaded Python and Alpine Linux, use the "
            "library from Python, which works without it."
        )
    # Nearly all objects of this process are those of the libraries, which never become garbage.
    # Python would walk through them several times while it imports them, and again at its exit.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _FULL_COLLECTION_AFTER)
    from meanfold import cli

    status = cli.main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(main())

"""The entry point of the ``meanfold`` command, which is also ``python -m meanfold``."""

from importlib.util import find_spec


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
    from meanfold import cli

    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())

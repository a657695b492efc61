"""``python -m meanfold`` is the ``meanfold`` command."""

from meanfold.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

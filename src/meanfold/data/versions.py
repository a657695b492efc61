"""The release of meanfold, and the checks that other libraries are installed and new enough.

A check is made at the one use that needs the library, so it binds nobody at installation.
"""

import importlib.util
import re

from meanfold.errors import InstallError

__version__ = "0.3.0"


def require_version(use: str, library: str, installed: str, lowest: str) -> None:
    """Refuse a ``use`` of a library whose installed release is below the ``lowest``."""
    if _numbers(installed) < _numbers(lowest):
        raise InstallError(
            "{use} needs {library} {lowest} or newer, but {installed} is installed.",
            'Run: pip install "{library}>={lowest}"',
            use=use,
            library=library,
            lowest=lowest,
            installed=installed,
        )


def has_modules(*modules: str) -> bool:
    return all(map(importlib.util.find_spec, modules))


def require_extra(what: str, *modules: str) -> None:
    """Refuse a plot or a page if the modules of the ``report`` extra that it needs are missing."""
    if not has_modules(*modules):
        raise InstallError(
            "{what} needs {modules}.",
            'In a clone of meanfold, run: pip install ".[report]"',
            what=what,
            modules=" and ".join(modules),
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

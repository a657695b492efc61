"""Releases that only one use needs, and that therefore bind nobody at installation."""

import re

from meanfold.errors import InstallError


def require_version(use: str, library: str, found: str, lowest: str) -> None:
    if _numbers(found) < _numbers(lowest):
        raise InstallError(
            f"{use} needs {library} {lowest} or newer, but {found} is installed.",
            f'Run: pip install "{library}>={lowest}"',
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

"""The release of meanfold, and the check that another library's release is new enough.

The check is made at the one use that needs the newer release, so it binds nobody at installation.
"""

import re

from meanfold.errors import InstallError

__version__ = "0.3.0"


def require_version(use: str, library: str, found: str, lowest: str) -> None:
    if _numbers(found) < _numbers(lowest):
        raise InstallError(
            f"{use} needs {library} {lowest} or newer, but {found} is installed.",
            f'Run: pip install "{library}>={lowest}"',
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

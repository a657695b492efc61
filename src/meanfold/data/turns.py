"""Taking turns at an object that threads share, in a way that survives a fork.

A fork copies locks but not the threads that hold them, so the child gets new ones. That is sound
because whatever a turn changes becomes visible in a single assignment. For the same reason, Ctrl-C
leaves no change half made.
"""

import os
import sys
from functools import cached_property
from threading import RLock
from weakref import WeakKeyDictionary

_locks: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()


def turn_at(shared: object) -> RLock:
    """The lock of an object. It is kept here, so that no copy or pickle takes it along."""
    return _locks.get(shared) or _locks.setdefault(shared, RLock())


def _renew_locks() -> None:
    _locks.clear()
    if sys.version_info >= (3, 12):
        return
    # Python 3.11 gives each cached property a lock, which all instances of the class share.
    for name, module in list(sys.modules.items()):
        if name.startswith("meanfold."):
            for kind in (value for value in vars(module).values() if isinstance(value, type)):
                for attribute in vars(kind).values():
                    if isinstance(attribute, cached_property):
                        vars(attribute)["lock"] = RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)

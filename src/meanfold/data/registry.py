"""The classes that a saved file may name."""

from typing import ClassVar

from meanfold.errors import WrongTypeError

CUSTOM = "custom."
"""Stands before the name of a user's class, so that it cannot clash with one of meanfold's."""


class Saveable:
    """A dataclass that is saved as its class's name and its fields.

    Defining a subclass registers it. A name in a file only ever selects from those.
    """

    by_name: ClassVar[dict[str, type["Saveable"]]] = {}

    def __init_subclass__(cls) -> None:
        is_handwritten = "__init__" in vars(cls) and "__dataclass_fields__" not in vars(cls)
        if is_handwritten and not cls.is_built_in():
            raise WrongTypeError(
                f"{cls.__name__} is copied and saved by its fields, so what its __init__ sets "
                "would be lost. Declare fields with @dataclass(frozen=True) instead."
            )
        Saveable.by_name[cls.saved_name()] = cls

    @classmethod
    def saved_name(cls) -> str:
        return cls.__name__ if cls.is_built_in() else CUSTOM + cls.__name__

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("meanfold.")

"""The classes that a saved file may name."""

from typing import ClassVar

from meanfold.errors import WrongTypeError

CUSTOM = "custom."
"""The prefix of the saved name of a user's class, so that it cannot clash with ours."""


class Saveable:
    """A dataclass that is saved as its class's name and its fields.

    Defining a subclass registers it. A name in a file only ever selects a registered class, so
    that opening a file runs no code of its choosing.
    """

    by_name: ClassVar[dict[str, type["Saveable"]]] = {}

    def __init_subclass__(cls) -> None:
        is_handwritten = "__init__" in vars(cls) and "__dataclass_fields__" not in vars(cls)
        if is_handwritten and not cls.is_built_in():
            raise WrongTypeError(
                "{name} is copied and saved by its fields, so what its __init__ sets would be "
                "lost.",
                "Declare fields with @dataclass(frozen=True) instead.",
                name=cls.__name__,
            )
        Saveable.by_name[cls.saved_name()] = cls

    @classmethod
    def saved_name(cls) -> str:
        return cls.__name__ if cls.is_built_in() else CUSTOM + cls.__name__

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("meanfold.")

"""The classes that a saved file may name."""

from typing import ClassVar


class Saveable:
    """A dataclass that is saved as its class's name and its fields.

    Defining a subclass registers it. A name in a file only ever selects from those.
    """

    by_name: ClassVar[dict[str, type["Saveable"]]] = {}

    def __init_subclass__(cls) -> None:
        taken = Saveable.by_name.get(cls.__name__)
        if taken is not None and taken.is_built_in() and not cls.is_built_in():
            raise TypeError(f"meanfold has a class named {cls.__name__}. Give yours another name.")
        is_handwritten = "__init__" in vars(cls) and "__dataclass_fields__" not in vars(cls)
        if is_handwritten and not cls.is_built_in():
            raise TypeError(
                f"{cls.__name__} is copied and saved by its fields, so what its __init__ sets "
                "would be lost. Declare fields with @dataclass(frozen=True) instead."
            )
        Saveable.by_name[cls.__name__] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("meanfold.")

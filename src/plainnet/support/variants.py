"""Open families of classes, such as the layers, whose members a file names by `kind`."""

from typing import ClassVar, Self


class Variant:
    """A family's base class derives from this one. Its members are frozen dataclasses that set `kind`."""

    kind: ClassVar[str]  # part of the file format

    @classmethod
    def variants(cls) -> dict[str, type[Self]]:
        """Every member of the family, by kind."""
        found = {cls.kind: cls} if "kind" in vars(cls) else {}
        for subclass in cls.__subclasses__():
            found |= subclass.variants()
        return found

"""The reference experiments. Each module has `run(data: Path | None) -> Reproduction`."""

from dataclasses import dataclass

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Measurement:
    name: str
    published: str  # as it was published, such as "0.37–0.38"
    measured: float
    format: str = ".3f"  # a format specification, such as ".2%"


@dataclass(frozen=True)
class Reproduction:
    description: str  # the data and the recipe, in a sentence or two
    measurements: list[Measurement]
    figures: dict[str, Figure]  # by a short name, which goes into the picture's file name
    captioned: list[tuple[str, Figure]]  # for the page: what each picture shows, and it, with one panel

"""`Run`: what a page needs besides an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.evaluation.scored import ClassNames


@dataclass(frozen=True)
class Run:
    """What the fitted model does not itself know."""

    parameters: Mapping[str, Any]
    command: str
    training: Dataset | None = None  # given only if the scored rows were held out from it
    remark: str = ""
    class_names: ClassNames | None = None

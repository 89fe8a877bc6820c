"""An additive model's points: their units, and the columns that can have them."""

from dataclasses import dataclass

import numpy as np

from plainnet.encoders.plan import Plan
from plainnet.model.target import Target

_DIGITS = 3  # that a card shows of a log odds, or of the target's spread
_ON_A_CARD = ("bands", "gaps", "categories", "exposure")  # kinds of encoder


@dataclass(frozen=True)
class PointUnits:
    """Points are outputs × `factor`, and the base has `shift` too. Each array is (outputs,)."""

    factor: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, target: Target) -> "PointUnits":
        outputs = target.objective.outputs
        if target.center is None or target.scale is None:
            return cls(np.ones(outputs), np.zeros(outputs))
        center, scale = np.resize(target.center, outputs), np.resize(target.scale, outputs)
        if target.objective.link == "exp":  # whose target is scaled, and never centred
            return cls(np.ones(outputs), np.log(scale))
        return cls(scale, center)

    @property
    def decimals(self) -> list[int]:
        """For each output: how many a card has. Below 0, its points are whole tens, hundreds and so on."""
        return (_DIGITS - np.floor(np.log10(self.factor))).astype(int).tolist()

    def rounded(self, points: np.ndarray) -> np.ndarray:
        """`points`, (…, outputs), as a card has them."""
        columns = [points[..., output].round(decimals) for output, decimals in enumerate(self.decimals)]
        return np.stack(columns, axis=-1) + 0.0  # which leaves no negative zero


def columns_without_bands(plan: Plan) -> list[str]:
    """The columns, such as texts, of which an additive model reads more than a band or an embedded level."""
    others = [encoder for encoder in plan.encoders if encoder.kind not in _ON_A_CARD]
    return list(dict.fromkeys(column for encoder in others for column in encoder.columns))

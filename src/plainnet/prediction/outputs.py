"""What is asked for beside a prediction. Python, the command line and the server are all checked here."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from plainnet.model.embedding import embedding_width
from plainnet.model.ensemble import Ensemble
from plainnet.model.reliability import FEWEST_ROWS
from plainnet.prediction.decisions import given_costs
from plainnet.support.errors import require
from plainnet.support.wording import either, option

MAX_REASONS = 100


@dataclass(frozen=True)
class Outputs:
    interval: float | None = None  # a coverage, for a number
    explain: bool = False
    decide: bool = False  # each of the next three asks for this too
    precision: float | None = None
    costs: Mapping[tuple[Any, Any], float] | None = None  # by (true, predicted) class
    reasons: int = 0
    coverage: float | None = None  # of a set of classes
    top: int | None = None  # this many likeliest classes, in place of every class's probability
    embed: bool = False

    @property
    def decides(self) -> bool:
        return self.decide or self.precision is not None or self.costs is not None or self.reasons > 0

    def check(self, model: Ensemble, class_weight: Any = None) -> None:
        """Refuse what this model cannot give. `class_weight` is the parameter that it was fitted with."""
        if self.interval is not None:
            model.check_coverage(self.interval)
        if self.precision is not None:
            _check_share("precision", self.precision, model)
            require(
                self.costs is None,
                f"Give {option('precision')} or {either('costs', '--cost')}, not both: the precision was "
                "measured on the model's own answers, which costs would change.",
            )
        if self.coverage is not None:
            _check_share("coverage", self.coverage, model)
        if self.costs is not None:
            _check_costs(self.costs, model, class_weight)
        _check_reasons(self.reasons, model)
        if self.top is not None:
            require(self.top >= 1, f"{option('top')} must be 1 or more.")
            require(not model.target.is_regression, f"{option('top')} needs a classifier.")
        if self.embed:
            embedding_width(model)


def _require_one_class(name: str, model: Ensemble) -> None:
    require(
        not model.target.is_regression,
        f"{name} needs a classifier. For a number, use {either('an interval', '--interval')}.",
    )
    require(
        model.target.one_class_a_row,
        f"{name} needs one class a row. For several labels a row, fit with {option('threshold')}.",
    )


def _check_share(name: str, share: Any, model: Ensemble) -> None:
    require(
        isinstance(share, Real) and 0 < float(share) < 1,
        f"{option(name)} must lie between 0 and 1, as 0.9 does, not {share!r}.",
    )
    _require_one_class(option(name), model)
    held_out = "" if model.record.linear else f" held out by {option('validation_fraction')}"
    require(
        getattr(model.reliability, name),
        f"{option(name)} is met by a summary of held-out rows, and this model has none. It needs a new fit: "
        f"with this release, not by partial_fit or warm_start, and with at least {FEWEST_ROWS} "
        f"rows{held_out}.",
    )


def _check_costs(costs: Any, model: Ensemble, class_weight: Any) -> None:
    name = either("costs", "--cost")
    _require_one_class(name, model)
    given_costs(model.target, costs)
    require(
        class_weight is None or model.reliability.class_factors is not None,
        f"{name} needs true probabilities, and this model has no record of how {option('class_weight')} "
        "moved them. It needs a new fit: with this release, and not by partial_fit or warm_start.",
    )


def _check_reasons(reasons: Any, model: Ensemble) -> None:
    name = option("reasons")
    require(
        isinstance(reasons, Integral) and 0 <= int(reasons) <= MAX_REASONS,
        f"{name} must be a whole number from 0 to {MAX_REASONS}, not {reasons!r}.",
    )
    if reasons:
        require(not model.schema.only_images, f"{name} names columns or words, and images have neither.")
        require(
            model.target.width == 1,
            f"{name} needs one target. For several, or several labels a row, use {option('explain')}.",
        )

"""Every choice behind a trained network: the user's, and the recipe's for the rest."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import msgspec

from plainnet.columns.table import Table
from plainnet.encoders.base import Encodings, Feature
from plainnet.encoders.plan import Plan
from plainnet.engines.interface import Optimizer, StepRule
from plainnet.model.activations import Nonlinearity
from plainnet.model.layers import Initialisation
from plainnet.model.network import Network, perceptron
from plainnet.model.record import flat_settings
from plainnet.model.target import Target
from plainnet.training.targets import NO_OPTIONS, TargetOptions


@dataclass(frozen=True)
class Problem:
    """What a recipe may know of the data: its shape, never its names."""

    table: Table
    target: Target
    # No row may borrow from the others: they may follow time, come in chunks, or be pieces of one count.
    ordered: bool = False
    total_rows: int | None = None  # if `table` is only a part
    noisy: bool = False  # as the first candidate's held-out rows have shown
    pretrained: tuple[tuple[str, str], ...] = ()  # as in `Encodings`
    may_refit: bool = False  # the recipe chooses the held-out rows, and may then train again on every row

    @property
    def rows(self) -> int:
        return self.total_rows or self.table.length

    def epochs_for(self, steps: int, batch_size: int, fewest: int, most: int) -> int:
        """The epochs that make about this many steps."""
        return min(most, max(fewest, round(steps / -(-self.rows // batch_size))))


Recipe = Literal["auto", "textbook"]
Effort = Literal["quick", "normal", "best"]
Schedule = Literal["constant", "linear", "cosine"]


@dataclass(frozen=True)
class Settings:
    """The defaults are the textbook's. Those down to `quantiles` are named as the estimators' parameters."""

    recipe: Recipe = "textbook"
    hidden_layer_sizes: tuple[int, ...] = (64, 32)
    activation: Nonlinearity = "relu"
    dropout: tuple[float, ...] = (0.0,)  # one rate for every hidden layer, or one for each
    optimizer: Optimizer = "adam"
    learning_rate: float = 0.001
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Schedule = "constant"
    batch_size: int = 32
    epochs: int = 50
    patience: int | None = None
    validation_fraction: float = 0.0
    members: int = 1
    quantiles: tuple[float, ...] = ()

    name: str = "network"  # among the candidates
    encodings: Encodings = field(default_factory=Encodings)
    keep_best: bool = False  # return each member to its best epoch on its validation rows
    keep_slack: float = 0.0  # or to a later epoch whose loss is within this share of the best
    keep_margin: float = 0.0  # plus this much, summed over its validation rows
    calibrate: bool = False  # scale a classifier's logits to suit its held-out rows
    slope_start: float = 1.0  # embedded numbers' slopes start within ± this / √width
    start_at_prior: bool = False  # the last layer's bias starts at the constant guess
    sparse_start: float | None = None  # sparse weights start within ± this, not by their number
    term_rate: float = 0.0  # if not 0, sparse weights take plain steps: see `term_rates`
    level_start: float = 1.0  # the deviation that category embeddings start with
    wave_start: float = 0.0  # the height of the cosine waves that embedded numbers' bins start as
    wave_frequency: float = (
        1.0  # the deviation of their frequencies, in turns for each unit of a normal score
    )

    tolerance: float = 0.0  # a smaller fall of the loss does not renew the patience
    monotonic: tuple[
        tuple[str, int], ...
    ] = ()  # columns, and 1 or -1 for how the first output moves with each
    companion: bool = False  # it joins the networks only in a blend
    trees: tuple[
        tuple[str, float], ...
    ] = ()  # LightGBM's parameters, if it is no network. An epoch is a round.

    unread: tuple[str, ...] = ()  # kinds of encoder in the shared plan that this candidate goes without
    # If not 0, `members` only judge the candidate on their folds, and this many then train on every row.
    final_members: int = 0
    unaccented_copies: bool = False  # it also trains on some texts without their accents
    shift: int = 0  # each epoch moves each training image by up to so many pixels, each way
    mirror: bool = False  # and flips half of them left to right

    # As in `StepRule`.
    beta2: float = 0.999
    sparse_dropout: float = 0.0
    category_dropout: float = 0.0
    label_smoothing: float = 0.0
    bin_rate: float = 1.0
    level_rate: float = 1.0
    lazy_sparse: bool = False
    muon_rounds: int = 3
    matrix_rate: float = 1.0

    @property
    def step_rule(self) -> StepRule:
        layers = len(self.hidden_layer_sizes)
        return StepRule(
            batch_size=self.batch_size,
            optimizer=self.optimizer,
            momentum=self.momentum,
            beta2=self.beta2,
            weight_decay=self.weight_decay,
            dropout=self.dropout * layers if len(self.dropout) == 1 else self.dropout,
            sparse_dropout=self.sparse_dropout,
            category_dropout=self.category_dropout,
            label_smoothing=self.label_smoothing,
            bin_rate=self.bin_rate,
            level_rate=self.level_rate,
            lazy_sparse=self.lazy_sparse,
            muon_rounds=self.muon_rounds,
            matrix_rate=self.matrix_rate,
            mixed_precision=self.recipe == "auto",
        )

    @property
    def start(self) -> Initialisation:
        return Initialisation(
            self.slope_start, self.level_start, self.sparse_start, self.wave_start, self.wave_frequency
        )

    def network(self, plan: Plan, target: Target) -> Network:
        width = self.encodings.embedding_width
        return perceptron(
            plan.inputs, self.hidden_layer_sizes, target.objective, self.activation, width, self.signs(plan)
        )

    def signs(self, plan: Plan) -> tuple[int, ...]:
        """As `Network.monotonic`. A column's value is constrained, and the flag for its gaps is not."""
        wanted = {Feature(name, name): sign for name, sign in self.monotonic}
        return tuple(wanted.get(each, 0) for each in plan.features("numbers")) if wanted else ()

    def as_record(self) -> dict[str, Any]:
        return flat_settings(asdict(self))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Settings":
        """A setting that the record lacks takes its default, and one that no longer exists is passed over."""
        named = {name.removesuffix("_encoding"): value for name, value in record.items()}
        return msgspec.convert({**record, "encodings": named}, cls)


@dataclass(frozen=True)
class Choices:
    """What the user asked of an MLP."""

    recipe: Recipe = "auto"
    effort: Effort = "normal"
    given: Mapping[str, Any] = field(
        default_factory=dict
    )  # those of `Settings` that are not left to the recipe
    class_weight: Any = None
    cv: Any = None
    target: TargetOptions = NO_OPTIONS
    blend: bool = False

"""Every choice behind a trained network: the user's, and the recipe's for the rest."""

from dataclasses import dataclass, field
from typing import Literal

from plainnet.encoders.plan import Encodings
from plainnet.engines.interface import Optimizer, StepRule
from plainnet.model.network import Activation

Recipe = Literal["auto", "textbook"]
Effort = Literal["quick", "normal", "best"]
Schedule = Literal["constant", "linear", "cosine"]


@dataclass(frozen=True)
class Settings:
    """The defaults are the textbook's. Those down to `quantiles` are named as the estimators' parameters."""

    recipe: Recipe = "textbook"
    hidden_layer_sizes: tuple[int, ...] = (64, 32)
    activation: Activation = "relu"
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

    # As in `StepRule`.
    beta2: float = 0.999
    sparse_dropout: float = 0.0
    category_dropout: float = 0.0
    label_smoothing: float = 0.0
    bin_rate: float = 1.0
    level_rate: float = 1.0
    lazy_sparse: bool = False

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
        )

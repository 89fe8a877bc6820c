"""What a recipe may know of the data, and the one-network recipes that all the others start from."""

from dataclasses import dataclass
from typing import Any

from plainnet.columns.table import Table
from plainnet.encoders.base import Encodings
from plainnet.model.target import Target
from plainnet.training.features import Preparation
from plainnet.training.networks.spec import NetworkSpec
from plainnet.training.recipe import Recipe


@dataclass(frozen=True)
class Problem:
    """The data's shape, never its names. It is the same whether the rows are loaded or streamed."""

    table: Table  # all the rows, or a sample
    target: Target
    rows: int
    pretrained: tuple[tuple[str, str], ...] = ()  # as in `Encodings`
    # A row's features may draw on other rows' targets. Not so under the user's own folds, which that could
    # run against, among the pieces of one count, or a chunk at a time.
    may_share_targets: bool = True
    may_refit: bool = False  # the recipe chooses the held-out rows, and may then train again on every row
    in_time_order: bool = False

    @property
    def has_plain_columns(self) -> bool:
        """Whether there are columns beside texts and images."""
        return self.table.schema.has_plain_columns

    def epochs_for(self, steps: int, batch_size: int, fewest: int, most: int) -> int:
        """The epochs that make about this many steps."""
        return min(most, max(fewest, round(steps / -(-self.rows // batch_size))))


def textbook_network(**settings: Any) -> Recipe:
    """A textbook's one network, on z-scores and one-hot categories, with these settings changed."""
    return Recipe((NetworkSpec(),), Preparation(Encodings())).changed(**settings)


def auto_network(**settings: Any) -> Recipe:
    """One network with what every "auto" recipe starts from, and these settings."""
    common = {"optimizer": "adamw", "schedule": "linear", "keep_best": True, "start_at_prior": True}
    return textbook_network(recipe="auto", mixed_precision=True, **common | settings)

"""What a recipe may know of the data: its shape, never its names."""

from dataclasses import dataclass

from plainnet.columns.table import Table
from plainnet.model.target import Target


@dataclass(frozen=True)
class Problem:
    table: Table
    target: Target
    # No row may borrow from the others: the user's splitter may follow time, or the rows come in chunks.
    ordered: bool = False
    total_rows: int | None = None  # if `table` is only a part

    @property
    def rows(self) -> int:
        return self.total_rows or self.table.length

    def epochs_for(self, steps: int, batch_size: int, fewest: int, most: int) -> int:
        """The epochs that make about this many steps."""
        return min(most, max(fewest, round(steps / -(-self.rows // batch_size))))

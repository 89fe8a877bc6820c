"""What a recipe may know of the data: its shape, never its names."""

from dataclasses import dataclass

from plainnet.data.schema import Schema
from plainnet.data.table import Table
from plainnet.features.target import Task


@dataclass(frozen=True)
class Problem:
    schema: Schema
    table: Table
    task: Task
    outputs: int
    ordered: bool = False  # the user's splitter may follow time, so no row may borrow from the others

    @property
    def rows(self) -> int:
        return self.table.length

    def epochs_for(self, steps: int, batch_size: int, fewest: int, most: int) -> int:
        """The epochs that make about this many steps."""
        return min(most, max(fewest, round(steps / -(-self.rows // batch_size))))

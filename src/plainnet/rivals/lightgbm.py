"""LightGBM, with its own handling of categories and gaps."""

from typing import Any

import lightgbm
import numpy as np
from scipy.sparse import csr_matrix, hstack

from plainnet.columns.table import Table
from plainnet.rivals.base import Rival
from plainnet.rivals.tree_columns import MAX_ROUNDS, PATIENCE, TreeColumns
from plainnet.support.devices import usable_cores

_FEW_CELLS = 20_000  # in a table whose trees are so quick that threads would mostly wait for each other


class LightGBM(Rival):
    """Gradient-boosted trees at half the default rate, grown until the validation loss stops falling.

    `booster_` is the fitted `lightgbm.Booster`.
    """

    _takes_weights = True

    def _fit(
        self, table: Table, truth: np.ndarray, val_table: Table, val_truth: np.ndarray, seed: int
    ) -> None:
        self.columns_ = TreeColumns(table)
        matrix = self._matrix(table)
        parameters = {
            "objective": self.target_.kind,
            "num_class": self.target_.outputs,
            "learning_rate": 0.05,
            # The default of 20 leaves a small table with no split to make.
            "min_data_in_leaf": int(np.clip(table.length // 20, 1, 20)),
            "num_threads": usable_cores() if matrix.size > _FEW_CELLS else 1,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        categories = list(range(len(table.categories)))
        training = lightgbm.Dataset(matrix, truth, weight=self._weights[0], categorical_feature=categories)
        self.booster_ = lightgbm.train(
            parameters,
            training,
            MAX_ROUNDS,
            valid_sets=[training.create_valid(self._matrix(val_table), val_truth, self._weights[1])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )

    def _outputs(self, table: Table) -> np.ndarray:
        return np.asarray(
            self.booster_.predict(self._matrix(table), raw_score=True, num_threads=usable_cores())
        )

    def _matrix(self, table: Table) -> Any:
        codes, numbers, sparse = self.columns_.encode(table)
        dense = np.hstack([codes, numbers], dtype=numbers.dtype)
        return dense if sparse is None else csr_matrix(hstack([csr_matrix(dense), sparse]))

"""CatBoost, with its own handling of categories and gaps."""

import catboost
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack

from plainnet.columns.table import Table
from plainnet.rivals.base import Rival
from plainnet.rivals.tree_columns import PATIENCE, TreeColumns
from plainnet.support.devices import usable_cores

_LOSSES = {"regression": "RMSE", "binary": "Logloss", "multiclass": "MultiClass"}
# CatBoost picks its rate to suit this count, so more rounds mean a slower fit and not only a longer one.
_ROUNDS = 2000


class CatBoost(Rival):
    """Gradient-boosted trees with the library's defaults, grown until the validation loss stops falling.

    `booster_` is the fitted `catboost.CatBoost`.
    """

    _takes_weights = True

    def _fit(
        self, table: Table, truth: np.ndarray, val_table: Table, val_truth: np.ndarray, seed: int
    ) -> None:
        self.columns_ = TreeColumns(table)
        self.booster_ = catboost.CatBoost(
            {
                "loss_function": _LOSSES[self.target_.kind],
                "iterations": _ROUNDS,
                "early_stopping_rounds": PATIENCE,
                "allow_const_label": True,
                "thread_count": usable_cores(),
                "random_seed": seed,
                "logging_level": "Silent",
                "allow_writing_files": False,
            }
        )
        pools = self._pool(table, truth), self._pool(val_table, val_truth)
        for pool, weights in zip(pools, self._weights, strict=True):
            if weights is not None:
                pool.set_weight(weights)
        self.booster_.fit(pools[0], eval_set=pools[1])

    def _outputs(self, table: Table) -> np.ndarray:
        return self.booster_.predict(self._pool(table), "RawFormulaVal", thread_count=usable_cores())

    def _pool(self, table: Table, truth: np.ndarray | None = None) -> catboost.Pool:
        codes, numbers, sparse = self.columns_.encode(table)
        if not codes.size:
            matrix = numbers if sparse is None else csr_matrix(hstack([csr_matrix(numbers), sparse]))
            return catboost.Pool(matrix, truth)
        # Only a frame can hold whole-number categories beside floats.
        columns = [*codes.T, *numbers.T]
        if sparse is not None:
            terms = csr_matrix(sparse).tocsc()
            columns += [pd.arrays.SparseArray(term.toarray()[0], fill_value=0) for term in terms.T]
        frame = pd.DataFrame(dict(enumerate(columns)))
        return catboost.Pool(frame, truth, cat_features=list(range(codes.shape[1])))

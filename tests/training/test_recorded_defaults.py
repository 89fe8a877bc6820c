"""The default fit still gives the predictions that were recorded, so moving code changes no result.

After a deliberate change to a recipe, record them again: `PYTHONPATH=tests python THIS_FILE`.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scale_data import shop_table
from sklearn.datasets import load_diabetes, load_wine

from plainnet import MLPClassifier, MLPRegressor

RECORDED = Path(__file__).with_name("recorded_defaults.json")


def shops_with_streets():
    """It has copies of rows, and a category with enough levels to get statistics."""
    streets = np.random.default_rng(1).integers(0, 50, 800)
    table = shop_table(800).drop("grade").with_columns(street=pl.Series([f"s{k}" for k in streets]))
    table = table.with_columns(pl.col("sales") + np.sin(streets))
    return pl.concat([table, table.head(200)]), "sales"


def predictions(name):
    if name == "wine":
        X, y = load_wine(return_X_y=True)
        return MLPClassifier(random_state=0).fit(X, y).predict_proba(X)[::4, 1]
    X, y = load_diabetes(return_X_y=True) if name == "diabetes" else shops_with_streets()
    return MLPRegressor(random_state=0).fit(X, y).predict(X)[:50]


TABLES = ("diabetes", "wine", "shops")


@pytest.mark.parametrize("name", TABLES)
def test_the_default_predicts_as_recorded(name, in_float32):
    recorded = np.array(json.loads(RECORDED.read_text(encoding="utf-8"))[name])
    # Another processor rounds otherwise, and training magnifies that.
    assert np.sqrt(np.mean(np.square(predictions(name) - recorded))) < 0.06 * recorded.std()


if __name__ == "__main__":
    from plainnet.engines.fused import workspace

    workspace.CAN_ROUND = False
    found = {name: predictions(name).round(5).tolist() for name in TABLES}
    RECORDED.write_text(json.dumps(found) + "\n", encoding="utf-8")

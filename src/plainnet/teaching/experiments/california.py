"""A small regression network on the California housing table."""

from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_california_housing
from sklearn.model_selection import train_test_split

from plainnet.datasets.reading import read_table
from plainnet.estimators.mlp import MLPRegressor
from plainnet.support.errors import InputError, notice, require
from plainnet.support.wording import either
from plainnet.teaching.experiments import Measurement, Reproduction
from plainnet.teaching.plots import epoch_curves

_FEATURES = ["MedInc", "HouseAge", "AveRooms", "AveBedrms", "Population", "AveOccup", "Latitude", "Longitude"]
_TARGET = "MedHouseVal"
_ROWS = 20_640
_SEED, _RUNS = 42, 5


def run(data: Path | None = None) -> Reproduction:
    X, y = _download() if data is None else _read(data)
    X_rest, X_test, y_rest, y_test = train_test_split(X, y, test_size=0.2, random_state=_SEED)
    X_train, X_val, y_train, y_val = train_test_split(X_rest, y_rest, test_size=0.2, random_state=_SEED)
    models = [
        MLPRegressor(
            recipe="textbook",
            hidden_layer_sizes=(64, 32),
            dropout=(0.0, 0.2),
            optimizer="adam",
            learning_rate=0.001,
            batch_size=32,
            epochs=50,
            random_state=seed,
        ).fit(X_train, y_train, X_val=X_val, y_val=y_val)
        for seed in range(_SEED, _SEED + _RUNS)
    ]
    history, test_errors = models[0].history_, models[0].predict(X_test) - y_test

    def median(figure: str) -> float:
        return float(np.median([model.history_[figure][-1] for model in models]))

    def curves(figure: str) -> dict[str, list[float]]:
        return {"training (dropout on)": history[f"train_{figure}"], "validation": history[f"val_{figure}"]}

    loss = epoch_curves("California housing: loss", "mean squared error", curves("loss"))
    mae = epoch_curves("California housing: MAE", "mean absolute error ($100,000s)", curves("mae"))
    return Reproduction(
        f"8 → 64 ReLU → 32 ReLU → dropout 0.2 → 1; Adam at 0.001, batch 32, 50 epochs, seed {_SEED}. "
        f"{len(y_train):,} training, {len(y_val):,} validation and {len(y_test):,} test rows.\n"
        "One validation district has 1,243 people a household, and its error alone can lift an epoch's MSE,\n"
        f"so the medians over seeds {_SEED} to {_SEED + _RUNS - 1} are given too.",
        [
            Measurement("validation MSE", "about 0.30", history["val_loss"][-1]),
            Measurement("validation MAE", "0.37–0.38", history["val_mae"][-1]),
            Measurement("training MAE, dropout on", "about 0.37", history["train_mae"][-1]),
            Measurement("test MSE", "not given", float(np.square(test_errors).mean())),
            Measurement("test MAE", "not given", float(np.abs(test_errors).mean())),
            Measurement(f"validation MSE, median of {_RUNS}", "about 0.30", median("val_loss")),
            Measurement(f"validation MAE, median of {_RUNS}", "0.37–0.38", median("val_mae")),
        ],
        {"loss": loss, "mae": mae},
        [
            ("The squared error after each epoch. A spike is one far-out validation district.", loss),
            ("The absolute error, which that district hardly moves. It is the steadier guide.", mae),
        ],
    )


def _download() -> tuple[np.ndarray, np.ndarray]:
    notice("Taking the California housing data from scikit-learn, which downloads it on first use.")
    try:
        return fetch_california_housing(return_X_y=True)
    except OSError as error:
        raise InputError(
            f"Could not download the California housing data ({error}). "
            f"Name a local copy with {either('data', '--data PATH')}."
        ) from error


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame, wanted = read_table(path), [*_FEATURES, _TARGET]
    lacking = [name for name in wanted if name not in frame.columns or not frame[name].dtype.is_numeric()]
    require(
        not lacking,
        f"{path} is not scikit-learn's California housing table: it has no numeric {', '.join(lacking)}.",
    )
    require(len(frame) == _ROWS, f"{path} has {len(frame):,} rows, but the experiment's table has {_ROWS:,}.")
    return frame.select(_FEATURES).to_numpy(), frame[_TARGET].to_numpy()

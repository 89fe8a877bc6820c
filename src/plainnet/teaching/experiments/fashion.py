"""The reference softmax regression and MLP on Fashion-MNIST."""

from pathlib import Path

import numpy as np
import pooch

from plainnet.estimators.mlp import MLPClassifier
from plainnet.io.images.reading import read_pixels
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.files import cache_root
from plainnet.support.wording import either
from plainnet.teaching.experiments import Measurement, Reproduction
from plainnet.teaching.plots import epoch_curves

SOURCE = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
# As the data set's makers publish them.
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}

_MODELS = {"softmax": ((), "84.08%"), "MLP": ((256,), "87.91%")}  # hidden layers, published accuracy
_ROWS = (60_000, 10_000)
_SEEDS = 3  # one run's last epoch moves by about a point


def run(data: Path | None = None) -> Reproduction:
    folder = download() if data is None else data
    (X, y), (X_test, y_test) = read_part(folder, "train"), read_part(folder, "t10k")
    if (len(y), len(y_test)) != _ROWS:
        warn(f"Fashion-MNIST has {_ROWS[0]:,} and {_ROWS[1]:,} images; {folder} holds some other set.")
    measurements = []
    curves: dict[str, list[float]] = {}
    for name, (hidden, published) in _MODELS.items():
        notice(f"Training the {name} model with {_SEEDS} seeds.")
        # The test set only draws its curve: this recipe neither stops early nor keeps a best epoch.
        histories = [
            textbook_model(hidden, seed).fit(X, y, X_val=X_test, y_val=y_test).history_
            for seed in range(_SEEDS)
        ]
        means = {
            key: np.mean([history[key] for history in histories], axis=0).tolist() for key in histories[0]
        }
        measurements.append(Measurement(f"{name} test accuracy", published, means["val_accuracy"][-1], ".2%"))
        curves |= {f"{name}, training": means["train_loss"], f"{name}, test": means["val_loss"]}
    figure = epoch_curves("Fashion-MNIST: loss", "cross-entropy", curves)
    return Reproduction(
        "Softmax regression 784 → 10 and the MLP 784 → 256 ReLU → 10; SGD at 0.01 with momentum 0.9, "
        f"batch 128, 10 epochs. {len(y):,} training and {len(y_test):,} test images. "
        f"Published figures are of one run; measured ones are means over seeds 0 to {_SEEDS - 1}.",
        measurements,
        {"loss": figure},
        [
            (
                "The loss after each epoch. The hidden layer lets the MLP fall further than "
                "softmax regression.",
                figure,
            )
        ],
    )


def textbook_model(hidden: tuple[int, ...], seed: int) -> MLPClassifier:
    return MLPClassifier(
        recipe="textbook",
        hidden_layer_sizes=hidden,
        optimizer="sgd",
        learning_rate=0.01,
        momentum=0.9,
        batch_size=128,
        epochs=10,
        random_state=seed,
    )


def read_part(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels of "train" or "t10k"."""
    require(folder.is_dir(), f"{folder} is not a folder. Name the one that holds Fashion-MNIST's IDX files.")
    files = sorted(folder.glob(f"{part}-images[-.]idx3-ubyte*"))
    require(files, f"{folder} has no {part}-images-idx3-ubyte, gzipped or not.")
    found = read_pixels(files[0])
    return found.images, found.require_labels()


def download() -> Path:
    """The folder of the four files, which are fetched unless they are already cached and intact."""
    folder = cache_root() / "fashion-mnist"
    notice(f"Taking Fashion-MNIST (31 MB) from {SOURCE}; it is kept in {folder}.")
    try:
        for name, checksum in CHECKSUMS.items():
            pooch.retrieve(SOURCE + name, checksum, fname=name, path=folder)
    except (OSError, ValueError) as error:  # the second is a wrong checksum
        raise InputError(
            f"Could not download Fashion-MNIST ({error}). Name a local copy with "
            f"{either('data', '--data PATH')}."
        ) from error
    return folder

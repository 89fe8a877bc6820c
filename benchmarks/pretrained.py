"""Texts and photos with and without a pretrained encoder: accuracy, calibration, and speed of encoding."""

import argparse
import json
import statistics
import subprocess
import sys
import tarfile
import unicodedata
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from benchmarks.common import (
    FASHION,
    SHARED_DATA,
    calibration_error,
    machine,
    print_table,
    seconds,
    verdict,
)
from benchmarks.text_sets import SHARED, load
from plainnet import MLPClassifier
from plainnet.encoders.pretrained import ENGLISH, PHOTOS, PretrainedEncoder
from plainnet.io.images.files import Photo
from plainnet.io.images.tones import Tones
from plainnet.pretrained.batches import run_batches
from plainnet.pretrained.features import MOST_TOKENS, PHOTO_SIDE, encoding_job
from plainnet.pretrained.photos import PhotoModel
from plainnet.pretrained.source import find_source
from plainnet.pretrained.texts import TextModel
from plainnet.support.devices import usable_cores
from plainnet.teaching.experiments.fashion import read_part

SEEDS, DRAWS, ROUNDS = 3, 5, 3


def scores(model, X, y):
    """Accuracy and calibration error, in points."""
    with encoding_job(None, keep=True):  # so that a second run need not encode the test rows
        for encoder in model.model_.leader.plan.of_type(PretrainedEncoder):
            encoder.extractor.features(X)
    probabilities = model.predict_proba(X)
    return 100 * np.mean(probabilities.argmax(axis=1) == y), 100 * calibration_error(probabilities, y)


def without_accents(text):
    letters = unicodedata.normalize("NFD", text.replace("đ", "d").replace("Đ", "D"))
    return "".join(each for each in letters if not unicodedata.combining(each))


def all_labels():
    found = np.empty((2, len(SHARED) + 1, SEEDS, 2))
    for column, name in enumerate(SHARED):
        X, X_test, y, y_test = load(name)
        for row, seed in np.ndindex(2, SEEDS):
            model = MLPClassifier(pretrained=(None, "auto")[row], random_state=seed).fit(X, y)
            found[row, column, seed] = scores(model, X_test, y_test)
            if name == "uit_vsfc":
                found[row, -1, seed] = scores(model, list(map(without_accents, X_test)), y_test)
    accuracies, errors = np.moveaxis(found.mean(axis=2), -1, 0)
    print_table(
        (f"accuracy (calibration error), mean of {SEEDS} seeds", *SHARED, "uit_vsfc without accents", "mean"),
        [
            (name, *(f"{a:.1f} ({e:.1f})" for a, e in zip(own, gaps, strict=True)), f"{own[:-1].mean():.2f}")
            for name, own, gaps in zip(("the default", "pretrained"), accuracies, errors, strict=True)
        ],
    )
    plain, encoded = accuracies[:, :-1]
    lost, worst = (accuracies[:, SHARED.index("uit_vsfc")] - accuracies[:, -1]).max(), errors[:, :-1].max()
    print_table(
        ("target", "measured", ""),
        [
            ("a mean of 92.5 with an encoder", f"{encoded.mean():.2f}", verdict(encoded.mean() >= 92.5)),
            ("no set worse with it", f"{(encoded - plain).min():+.2f}", verdict((encoded >= plain).all())),
            ("a mean of 91 without", f"{plain.mean():.2f}", verdict(plain.mean() >= 91)),
            ("at most 2 points lost without accents", f"{lost:.1f}", verdict(lost <= 2)),
            ("calibration error at most 3", f"{worst:.1f}", verdict(worst <= 3)),
        ],
    )


def few_labels():
    """Logistic regression gets the features raw, at unit length, and standardised; the best counts."""
    rows = []
    for name, each_class in (("banking77", 4), ("sst2", None)):
        X, X_test, y, y_test = load(name)
        found = []
        for seed in range(DRAWS):
            order = np.random.default_rng(seed).permutation(len(y))
            by_class = [order[y[order] == label][:each_class] for label in np.unique(y)]
            drawn = np.concatenate(by_class) if each_class else order[:200]
            texts = [X[row] for row in drawn]
            plain, model = (
                MLPClassifier(pretrained=each, random_state=seed).fit(texts, y[drawn])
                for each in (None, "auto")
            )
            found.append([scores(each, X_test, y_test)[0] for each in (plain, model)])
            (encoder,) = model.model_.leader.plan.of_type(PretrainedEncoder)
            seen, unseen = map(encoder.extractor.features, (texts, X_test))
            for scaler in ("passthrough", Normalizer(), StandardScaler()):
                linear = make_pipeline(scaler, LogisticRegression(max_iter=1000)).fit(seen, y[drawn])
                found[-1].append(100 * linear.score(unseen, y_test))
        plain, ours, *linear = np.mean(found, axis=0)
        figures = (f"{each:.1f}" for each in (plain, ours, max(linear)))
        rows.append((f"{name}, {len(drawn)} labels", *figures, verdict(ours >= max(linear))))
    print_table((f"mean of {DRAWS} draws", "the default", "pretrained", "logistic regression", ""), rows)


def unpack(name, folder):
    with tarfile.open(SHARED_DATA / "images" / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return Path(folder, name)


def photos():
    """From the command line. ants_bees has no test set, so each seed holds out another fifth."""

    def accuracy(*arguments):
        command = [sys.executable, "-m", "plainnet", "fit", *map(str, arguments), "--json"]
        return (
            100
            * json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["metrics"]["accuracy"]
        )

    with TemporaryDirectory() as folder:
        insects, cifar = (unpack(name, folder) for name in ("ants_bees", "cifar10_sample"))
        jobs = {
            "ants_bees": (96, [(insects, "--seed", seed) for seed in range(DRAWS)]),
            "cifar10_sample": (88, [(cifar / "train", "--test", cifar / "test")]),
        }
        rows = []
        for name, (target, runs) in jobs.items():
            plain, ours = (
                np.mean([accuracy(*run, *flags) for run in runs]) for flags in ((), ("--pretrained", "auto"))
            )
            rows.append((name, f"{plain:.1f}", f"{ours:.1f}", target, verdict(ours >= target)))
    print_table(("accuracy", "pixels", "pretrained", "target", ""), rows)


def pixels():
    training, (X_test, y_test), rows = read_part(FASHION, "train"), read_part(FASHION, "t10k"), []
    for effort, target in (("normal", 90), ("best", 91.5)):
        model = MLPClassifier(effort=effort, random_state=0)
        taken = seconds(lambda: model.fit(*training))  # noqa: B023
        accuracy, error = scores(model, X_test, y_test)
        outcome = verdict(accuracy >= target and error <= 3)
        rows.append((effort, f"{accuracy:.2f}", f"{error:.1f}", f"{taken:.0f}", f"{target} and 3", outcome))
    print_table(("Fashion-MNIST", "accuracy", "calibration error", "seconds", "target", ""), rows)


def image_sets():
    """By name: training images, their labels, test images, their labels, and the sizes to train at."""
    digits = load_digits()
    images, labels = (digits.images * 255 / 16).round().astype(np.uint8), digits.target
    with TemporaryDirectory() as folder:
        cifar, unpacked = [], unpack("cifar10_sample", folder)
        for part in ("train", "test"):
            files = sorted((unpacked / part).glob("*/*"))
            cifar.append(np.array([Image.open(file).convert("RGB") for file in files]))
            cifar.append(np.unique([file.parent.name for file in files], return_inverse=True)[1])
    return {
        "Fashion-MNIST": (*read_part(FASHION, "train"), *read_part(FASHION, "t10k"), (1_000, 5_000)),
        "digits": (images[:1200], labels[:1200], images[1200:], labels[1200:], (1_200,)),
        "cifar10_sample": (*cifar, (1_500, 8_000)),
    }


def few_pixels():
    """The default beside its first network alone, which is all that trains if no row is held out."""
    rows, contenders = [], ({}, {"validation_fraction": 0})
    for name, (X, y, X_test, y_test, sizes) in image_sets().items():
        MLPClassifier(epochs=1).fit(X[::10], y[::10])  # loads the compiled kernels
        for size in sizes:
            found = np.empty((len(contenders), SEEDS, 3))
            for seed, (at, settings) in product(range(SEEDS), enumerate(contenders)):
                drawn = np.random.default_rng(seed).permutation(len(y))[:size]
                model = MLPClassifier(random_state=seed, **settings)
                taken = seconds(partial(model.fit, X[drawn], y[drawn]))
                found[at, seed] = *scores(model, X_test, y_test), taken
            cells = [
                f"{own[:, 0].mean():.1f} ({own[:, 1].mean():.1f}) in {np.median(own[:, 2]):.1f} s"
                for own in found
            ]
            rows.append((name, f"{size:,}", *cells))
    print_table(("accuracy (calibration error)", "images", "the default", "the plain network"), rows)


def speed():
    """Distinct texts and files, with nothing kept from before. Every model is loaded and warm."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoImageProcessor, AutoModel

    def ours(model, cells):
        return lambda: list(run_batches(list(model.batches(cells())), usable_cores()))

    def by_transformers():
        for start in range(0, len(files), 8):
            images = [Image.open(file).convert("RGB") for file in files[start : start + 8]]
            with torch.inference_mode():
                network(**processor(images, return_tensors="pt"))

    texts = [text for name in ("sst2", "banking77") for text in list(set(load(name)[1]))[:400]]
    (name, revision), (vision, commit) = ENGLISH.split("@"), PHOTOS.split("@")
    peer, rows = SentenceTransformer(name, revision=revision, device="cpu"), []
    network, processor = (
        kind.from_pretrained(vision, revision=commit) for kind in (AutoModel, AutoImageProcessor)
    )
    with TemporaryDirectory() as folder:
        files = sorted(unpack("ants_bees", folder).glob("*/*.jpg"))[::5]
        text_models = [TextModel(find_source(ENGLISH), MOST_TOKENS, each) for each in (True, False)]
        photo_models = [PhotoModel(find_source(PHOTOS), PHOTO_SIDE, Tones(), each) for each in (True, False)]
        contests = {
            ("texts", len(texts)): [
                *(ours(each, texts.copy) for each in text_models),
                lambda: peer.encode(texts),
            ],
            ("photos", len(files)): [
                *(ours(each, lambda: list(map(Photo, files))) for each in photo_models),
                by_transformers,
            ],
        }
        for (what, count), jobs in contests.items():
            times = [[seconds(job) for job in jobs] for _ in range(1 + ROUNDS)][1:]
            rates = [count / statistics.median(own) for own in zip(*times, strict=True)]
            ratio = rates[0] / rates[2]
            rows.append((what, *(f"{each:.1f}" for each in rates), f"{ratio:.2f}×", verdict(ratio >= 1.5)))
    print_table(("a second", "plainnet", "in float32", "PyTorch", "speed-up (1.5× wanted)", ""), rows)


def main():
    parts = {part.__name__: part for part in (all_labels, few_labels, photos, pixels, few_pixels, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    warnings.simplefilter("ignore")
    print(machine())
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()

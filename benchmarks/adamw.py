"""AdamW against Muon, wherever a recipe for a table trains with AdamW or might.

Each figure is AdamW's over Muon's, so under 1 means that AdamW has less error, or takes less time.
"""

import argparse
import io
import statistics
import tarfile
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import csr_array

from benchmarks import table_data
from benchmarks.common import SHARED_DATA, machine, print_table, seconds
from benchmarks.large_table import mixed_table
from plainnet import MLPClassifier, MLPRegressor
from plainnet.training import network_choices, recipes
from plainnet.training.networks import spec
from plainnet.training.recipes import tables, text

SMALL = ("concrete", "credit_g", "titanic", "abalone", "phoneme", "satimage")
LARGER = ("california", "adult")
SEEDS = (0, 1)


def new_model(split, seed, **parameters):
    types = {"column_types": dict.fromkeys(split.text_columns, "text")} if split.text_columns else {}
    return (MLPRegressor if split.regression else MLPClassifier)(random_state=seed, **types, **parameters)


def fit_whole(model, split):
    model.fit(split.X, split.y)


def fit_by_chunks(model, split):
    classes = None if split.regression else np.unique(split.y)
    for start in [*range(0, len(split.y), 2000)] * 3:
        model.partial_fit(split.X[start : start + 2000], split.y[start : start + 2000], classes)


def measure(splits, patches, fit=fit_whole, seeds=SEEDS, **parameters):
    """For each split: the mean error over the seeds, and the median seconds."""
    figures = []
    with ExitStack() as stack:
        for module, name, value in patches:
            stack.enter_context(mock.patch.object(module, name, value))
        for split in splits:
            models = [new_model(split, seed, **parameters) for seed in seeds]
            times = [seconds(lambda model=model, split=split: fit(model, split)) for model in models]
            figures.append((statistics.mean(map(split.error, models)), statistics.median(times)))
    return np.array(figures)


def row(label, splits, adamw, muon, **how):
    errors, times = (measure(splits, adamw, **how) / measure(splits, muon, **how)).T
    ahead = f"{(errors < 1).sum()} of {len(errors)}"
    found = (
        label,
        f"{statistics.geometric_mean(errors):.3f}",
        ahead,
        f"{statistics.geometric_mean(times):.2f}",
    )
    print(*found, errors.round(3), flush=True)
    return found


def adamw_pair(problem, effort, blend):
    """The smooth and the sharp network on a small table, and the sharp one alone on a larger."""
    sharp = tables.sharp_network(problem)
    if problem.rows >= 10_000:
        return sharp
    return replace(
        sharp, candidates=(tables.smooth_network(problem).first, sharp.changed(keep_best=False).first)
    )


def load(names):
    return [table_data.load_split(name) for name in names]


def own_layers():
    pair = [(network_choices, "auto_recipe", adamw_pair)]
    for layers in ((100,), (256, 128)):
        label = f"layers of {layers}: the AdamW pair, or the portfolio"
        yield row(label, load(SMALL + LARGER), pair, [], hidden_layer_sizes=layers)


def wide_layers():
    adamw, muon = ([(spec, "_WIDEST_FOR_MUON", units)] for units in (0, 10**6))
    for layers in ((256, 256), (512, 512)):
        label = f"layers of {layers}: the portfolio's steps"
        yield row(label, load(SMALL[:5]), adamw, muon, seeds=SEEDS[:1], hidden_layer_sizes=layers)


def beside_text():
    splits = [
        table_data.load_split(name, number)
        for name in ("coffee_reviews", "imdb_top_1000")
        for number in range(3)
    ]
    yield row(
        "columns beside free text",
        splits,
        [],
        [(text, "adamw_network", tables.muon_network)],
        seeds=SEEDS[:1],
    )


def narrow_sparse():
    splits = [
        replace(split, X=csr_array(split.X.to_numpy(float)), X_test=csr_array(split.X_test.to_numpy(float)))
        for split in load(("spambase", "satimage", "letter", "concrete", "phoneme"))
    ]
    yield row("a narrow sparse matrix", splits, [(text, "muon_network", tables.adamw_network)], [])


def by_chunks():
    splits = load(("california", "adult", "diamonds", "magic", "letter", "bank_marketing"))
    yield row("partial_fit", splits, [], [(recipes, "adamw_network", tables.muon_network)], fit=fit_by_chunks)


def beside_photos():
    """Tables with a photo of noise in each row, and then photos with columns of noise."""
    rng, adamw = np.random.default_rng(0), [(recipes, "muon_network", tables.smooth_network)]

    def with_photos(X):
        pixels = rng.integers(256, size=(len(X), 16, 16, 3), dtype=np.uint8)
        return X.assign(photo=list(map(Image.fromarray, pixels)))

    splits = [
        replace(split, X=with_photos(split.X), X_test=with_photos(split.X_test)) for split in load(SMALL[:5])
    ]
    yield row("columns that matter, beside photos", splits, adamw, [])

    with tarfile.open(SHARED_DATA / "images" / "cifar10_sample.tar.gz") as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}
    names = rng.permutation([name for name in files if name.endswith((".png", ".jpg"))])[:4000]
    X = pd.DataFrame(rng.normal(size=(len(names), 3)), columns=["a", "b", "c"])
    X["photo"] = [Image.open(io.BytesIO(files[name])).convert("RGB") for name in names]
    y = np.array([name.split("/")[-2] for name in names])
    splits = [
        table_data.Split("cifar10", False, [], X[:rows], X[3000:], y[:rows], y[3000:]) for rows in (600, 3000)
    ]
    yield row("photos that matter, beside columns", splits, adamw, [])


def million_rows():
    (X, y), (X_test, y_test) = mixed_table(1_000_000, 1), mixed_table(100_000, 2)
    splits = [table_data.Split("generated", True, [], X, X_test, y, y_test)]
    yield row("a million rows", splits, [], [(tables, "_MOST_FOR_A_PORTFOLIO", 10**9)], seeds=SEEDS[:1])


def main():
    parts = {
        each.__name__: each
        for each in (
            own_layers,
            wide_layers,
            beside_text,
            narrow_sparse,
            by_chunks,
            beside_photos,
            million_rows,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    print(machine())
    measure(load(["titanic", "imdb_top_1000"]), [], epochs=1)  # compiles the kernels
    rows = [found for name in parser.parse_args().only for found in parts[name]()]
    print_table(("", "error, geometric mean", "AdamW ahead on", "time"), rows)


if __name__ == "__main__":
    main()

"""The torch engine on a CUDA GPU: against a DataLoader loop there, and against the fused engine.

Every contender is warm. plainnet's time is a whole `fit` call on raw arrays, with upload and graph capture.
That loop is given tensors that are already scaled, and both score held-out rows after each epoch.
"""

import argparse
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy.sparse import random_array
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.common import SHARED_DATA, machine, print_table, seconds, verdict
from plainnet import MLPClassifier, MLPRegressor
from plainnet.support.devices import usable_cores
from plainnet.teaching.experiments.fashion import read_part, textbook_model
from plainnet.training.networks import engine_choice

TARGET = 10
START_CUDA = """
import time
start = time.perf_counter()
import torch
x = torch.ones(8, 8, device="cuda")
(x @ x).sum().item()
print(time.perf_counter() - start)
"""


def dataloader_loop(make_network, make_optimizer, criterion, batch_size, training, validation, epochs):
    """Returns the last validation loss."""
    torch.manual_seed(42)
    network = make_network().cuda()
    optimizer = make_optimizer(network.parameters())
    batches = DataLoader(training, batch_size, shuffle=True)
    for _ in range(epochs):
        network.train()
        total = 0.0
        for rows, targets in batches:
            optimizer.zero_grad()
            loss = criterion(network(rows.cuda()), targets.cuda())
            loss.backward()
            optimizer.step()
            total += loss.item()
        network.eval()
        with torch.no_grad():
            total = sum(
                criterion(network(rows.cuda()), targets.cuda()).item() * len(rows)
                for rows, targets in DataLoader(validation, batch_size)
            )
    return total / len(validation)


def our_fit(model, X, y, X_val, y_val, epochs):
    model.set_params(device="cuda", epochs=epochs)
    return model.fit(X, y, X_val=X_val, y_val=y_val).history_["val_loss"][-1]


def california(frame):
    X, y = frame.drop(columns="MedHouseVal").to_numpy(), frame["MedHouseVal"].to_numpy()
    X, _, y, _ = train_test_split(X, y, test_size=0.2, random_state=42)
    X, X_val, y, y_val = train_test_split(X, y, test_size=0.2, random_state=42)
    sets = [
        TensorDataset(
            torch.tensor((rows - X.mean(0)) / X.std(0)).float(), torch.tensor(targets).float()[:, None]
        )
        for rows, targets in ((X, y), (X_val, y_val))
    ]

    def network():
        return nn.Sequential(
            nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)
        )

    model = MLPRegressor(recipe="textbook", dropout=(0, 0.2), random_state=42)
    theirs = partial(dataloader_loop, network, partial(torch.optim.Adam, lr=0.001), nn.MSELoss(), 32, *sets)
    return partial(our_fit, model, X, y, X_val, y_val), theirs, 50


def fashion(training, test):
    sets = [
        TensorDataset(torch.tensor(images).flatten(1) / 255, torch.tensor(labels.astype(np.int64)))
        for images, labels in (training, test)
    ]

    def network():
        return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))

    optimizer = partial(torch.optim.SGD, lr=0.01, momentum=0.9)
    theirs = partial(dataloader_loop, network, optimizer, nn.CrossEntropyLoss(), 128, *sets)
    return partial(our_fit, textbook_model((256,), 42), *training, *test), theirs, 10


def against_the_loop(recipes, rounds):
    rows = []
    for name, (*fits, epochs) in recipes.items():
        losses, times = [[fit(1)] for fit in fits], ([], [])
        for _ in range(rounds):  # in turns, so that a slow spell of the machine falls on both alike
            for fit, own_losses, own_times in zip(fits, losses, times, strict=True):
                own_times.append(seconds(lambda: own_losses.append(fit(epochs))))  # noqa: B023
        ours, theirs = map(statistics.median, times)
        figures = (f"{ours:.2f}", f"{theirs:.2f}", *(f"{each[-1]:.3f}" for each in losses))
        rows.append((name, *figures, f"{theirs / ours:.1f}×", f"{TARGET}×", verdict(theirs / ours >= TARGET)))
    header = (
        "recipe",
        "plainnet, s",
        "loop, s",
        "plainnet's loss",
        "loop's loss",
        "speed-up",
        "target",
        "",
    )
    print_table(header, rows)


def generated_table(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 20), np.float32)).add_prefix("number")
    for levels in (3, 10, 100, 1000):
        frame[f"of{levels}"] = pd.Categorical(rng.integers(0, levels, rows))
    return frame, np.sin(frame["number0"]) * frame["number1"] + frame["of3"].cat.codes


def fused_time_and_choice(model, X, y, threads):
    """The fused engine's time, and whether "auto" would have suggested the GPU."""
    choices, decide = [], engine_choice.gpu_would_gain
    with mock.patch.object(engine_choice, "gpu_would_gain", lambda *job: choices.append(decide(*job))):
        taken = seconds(lambda: clone(model).set_params(n_jobs=threads).fit(X, y))
    return f"{taken:.2f}", "GPU" if choices[0] else "fused"


def against_the_fused_engine(jobs):
    rows, cores = [], usable_cores()
    for name, (model, X, y) in jobs.items():
        clone(model).set_params(device="cuda", epochs=1).fit(X, y)
        on_gpu = seconds(partial(clone(model).set_params(device="cuda").fit, X, y))
        on_cpu = [cell for threads in (2, cores) for cell in fused_time_and_choice(model, X, y, threads)]
        rows.append((name, f"{on_gpu:.2f}", *on_cpu))
    print_table(("job", "GPU, s", "2 threads, s", "auto takes", f"{cores} threads, s", "auto takes"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--california", type=Path, default=SHARED_DATA / "tables" / "california.csv.gz")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    start = float(subprocess.check_output([sys.executable, "-c", START_CUDA]))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; {machine()}")
    print(f"Importing torch and starting CUDA takes {start:.1f} s, which the times below leave out.\n")

    houses = pd.read_csv(arguments.california)
    training, test = read_part(arguments.fashion, "train"), read_part(arguments.fashion, "t10k")
    against_the_loop({"california": california(houses), "fashion": fashion(training, test)}, arguments.rounds)

    regressor, classifier = MLPRegressor(random_state=0), MLPClassifier(random_state=0)
    clone(regressor).set_params(engine="fused").fit(*generated_table(1000))  # loads the kernels
    sparse = random_array((20_000, 100_000), density=0.002, format="csr", dtype=np.float32, rng=0)
    wide = MLPClassifier((1024, 1024), batch_size=256, epochs=10, random_state=0)
    against_the_fused_engine(
        {
            "california, default": (regressor, houses.drop(columns="MedHouseVal"), houses["MedHouseVal"]),
            "100,000 × 24 table, default": (regressor, *generated_table(100_000)),
            "1,000,000 × 24 table, default": (regressor, *generated_table(1_000_000)),
            "20,000 × 100,000 sparse, default": (classifier, sparse, np.arange(20_000) % 5),
            "Fashion-MNIST, default": (classifier, *training),
            "Fashion-MNIST, 1024-1024, 10 epochs": (wide, *training),
        }
    )


if __name__ == "__main__":
    main()

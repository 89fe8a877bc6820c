"""The california recipe against its peers: 8-64-32-1, dropout 0.2, Adam, batches of 32, 50 epochs.

Every contender is warm, and all but scikit-learn (which has no dropout either) score the validation rows
after each epoch. plainnet's time is a whole `fit` call on the raw arrays.
"""

import argparse
import statistics
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.common import SHARED_DATA, machine, print_table, seconds, verdict
from benchmarks.peak import peak_gflops
from plainnet import MLPRegressor

EPOCHS, BATCH = 50, 32
WIDTHS = (8, 64, 32, 1)


def load():
    frame = pd.read_csv(SHARED_DATA / "tables" / "california.csv.gz")
    y = frame.pop("MedHouseVal").to_numpy()
    X, _, y, _ = train_test_split(frame.to_numpy(), y, test_size=0.2, random_state=42)
    return train_test_split(X, y, test_size=0.2, random_state=42)


def standardised(X, X_val, y, y_val):
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    return [
        part.astype(np.float32) for part in ((X - mean) / deviation, (X_val - mean) / deviation, y, y_val)
    ]


def plainnet_fit(X, X_val, y, y_val):
    def fit(epochs):
        model = MLPRegressor(recipe="textbook", dropout=(0, 0.2), epochs=epochs, random_state=42)
        return model.fit(X, y, X_val=X_val, y_val=y_val).history_["val_loss"][-1]

    return fit


def torch_fit(*data):
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    X, X_val, y, y_val = map(torch.tensor, standardised(*data))

    def fit(epochs):
        torch.manual_seed(42)
        model = nn.Sequential(
            nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)
        )
        optimizer, criterion = torch.optim.Adam(model.parameters(), lr=0.001), nn.MSELoss()
        training = DataLoader(TensorDataset(X, y[:, None]), batch_size=BATCH, shuffle=True)
        validation = DataLoader(TensorDataset(X_val, y_val[:, None]), batch_size=BATCH)
        for _ in range(epochs):
            model.train()
            loss_total = error_total = 0.0
            for rows, targets in training:
                optimizer.zero_grad()
                outputs = model(rows)
                loss = criterion(outputs, targets)
                loss.backward()
                optimizer.step()
                loss_total += loss.item()
                error_total += (outputs - targets).abs().mean().item()
            model.eval()
            loss_total = error_total = 0.0
            with torch.no_grad():
                for rows, targets in validation:
                    outputs = model(rows)
                    loss_total += criterion(outputs, targets).item() * len(rows)
                    error_total += (outputs - targets).abs().mean().item()
        return loss_total / len(X_val)

    return fit


def sklearn_fit(*data):
    from sklearn.neural_network import MLPRegressor

    X, X_val, y, y_val = standardised(*data)

    def fit(epochs):
        model = MLPRegressor(
            hidden_layer_sizes=(64, 32),
            batch_size=BATCH,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=42,
        )
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return float(np.mean((model.fit(X, y).predict(X_val) - y_val) ** 2))

    return fit


def jax_fit(*data):
    import jax
    import jax.numpy as jnp
    import optax

    X, X_val, y, y_val = map(jnp.asarray, standardised(*data))
    optimizer, steps = (
        optax.adam(0.001),
        len(X) // BATCH,
    )  # `scan` needs equal batches: the short one is left out

    def loss_and_error(layers, rows, targets, mask):
        (w1, b1), (w2, b2), (w3, b3) = layers
        hidden = jax.nn.relu(jax.nn.relu(rows @ w1 + b1) @ w2 + b2) * mask
        errors = (hidden @ w3 + b3)[:, 0] - targets
        return jnp.mean(errors**2), jnp.mean(jnp.abs(errors))

    def step(state, batch):
        layers, moments = state
        figures, gradients = jax.value_and_grad(loss_and_error, has_aux=True)(layers, *batch)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(layers, updates), moments), figures

    @jax.jit
    def epoch(state, key):
        order_key, mask_key = jax.random.split(key)
        order = jax.random.permutation(order_key, len(X))[: steps * BATCH].reshape(steps, BATCH)
        masks = jax.random.bernoulli(mask_key, 0.8, (steps, BATCH, 32)) / 0.8
        state, figures = jax.lax.scan(step, state, (X[order], y[order], masks))
        return state, figures, loss_and_error(state[0], X_val, y_val, 1.0)

    def fit(epochs):
        rng = np.random.default_rng(42)
        layers = [
            tuple(jnp.asarray(rng.uniform(-1, 1, shape) / fan_in**0.5) for shape in ((fan_in, units), units))
            for fan_in, units in pairwise(WIDTHS)
        ]
        state = (layers, optimizer.init(layers))
        for key in jax.random.split(jax.random.key(42), epochs):
            state, _, (loss, _) = epoch(state, key)
        return float(loss)

    return fit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="in each, every contender runs")
    rounds, data = parser.parse_args().rounds, load()
    contenders = {  # the least speed-up wanted, and the runs in each round
        "plainnet": (plainnet_fit(*data), None, 15),
        "PyTorch, a DataLoader loop": (torch_fit(*data), 150, 1),
        "scikit-learn MLPRegressor": (sklearn_fit(*data), 50, 1),
        "JAX, a jitted `scan` an epoch": (jax_fit(*data), 4, 3),
    }
    times, losses = {name: [] for name in contenders}, {}
    for fit, _, _ in contenders.values():
        fit(1)
    for _ in range(rounds):  # in turns, so that a slow spell of the machine falls on all alike
        for name, (fit, _, runs) in contenders.items():
            times[name] += [seconds(lambda: losses.update({name: fit(EPOCHS)})) for _ in range(runs)]  # noqa: B023

    ours, rows = statistics.median(times["plainnet"]), []
    for name, (_, target, _) in contenders.items():
        taken = statistics.median(times[name])
        outcome = (
            (f"{taken / ours:.1f}×", f"{target}×", verdict(taken / ours >= target))
            if target
            else ("", "", "")
        )
        rows.append((name, f"{taken:.3f}", f"{losses[name]:.3f}", *outcome))
    print(machine())
    print_table(("california recipe", "seconds", "validation MSE", "speed-up", "target", ""), rows)

    forward = 2 * sum(fan_in * units for fan_in, units in pairwise(WIDTHS))
    training = 3 * forward - 2 * WIDTHS[0] * WIDTHS[1]  # the input needs no gradient
    flops = EPOCHS * (training * len(data[0]) + forward * len(data[1]))
    rate, peak = flops / ours / 1e9, peak_gflops()
    share = f"{rate / peak:.0%}, of 60% wanted: {verdict(rate >= 0.6 * peak)}"
    print(f"{rate:.0f} GFLOP/s of a core's peak of {peak:.0f}. That is {share}.")


if __name__ == "__main__":
    main()

"""Fashion-MNIST: the textbook recipes against PyTorch for accuracy and three peers for speed; the default.

Every contender is warm and has every core. plainnet's time is a whole `fit` call on the bytes; the peers are
handed float32 arrays, already scaled.
"""

import argparse
import statistics
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from sklearn import neural_network
from torch import nn

from benchmarks.common import FASHION, machine, print_table, seconds, verdict
from benchmarks.peak import peak_gflops
from plainnet import MLPClassifier
from plainnet.encoders.pixels import fit_pixel_values
from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.vector import LANES
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.model.network import perceptron
from plainnet.model.objectives import SoftmaxCrossEntropy
from plainnet.support.devices import usable_cores
from plainnet.teaching.experiments.fashion import read_part, textbook_model

EPOCHS, BATCH, RATE, MOMENTUM = 10, 128, 0.01, 0.9
MODELS = {"softmax": (), "MLP": (256,)}


def scaled(images):
    return images.reshape(len(images), -1).astype(np.float32) / 255


def torch_network(hidden, seed):
    torch.manual_seed(seed)
    layers = [part for shape in pairwise((784, *hidden, 10)) for part in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def shuffles(length, seed):
    rng = np.random.default_rng(seed)
    return [rng.permutation(length) for _ in range(EPOCHS)]


def torch_train(model, X, y, orders):
    """Returns the model as a function from scaled images to classes."""
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, momentum=MOMENTUM, fused=True)
    for order in orders:
        for batch in torch.from_numpy(order).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X[batch]), y[batch]).backward()
            optimizer.step()
    return lambda rows: model(torch.from_numpy(rows)).argmax(dim=1).numpy()


def engine_classes(start, hidden, images, y, orders, test_images):
    """Train plainnet's engine from a PyTorch model's weights, on the given batches, and classify."""

    def load(images, labels):
        rows = Rows(len(images), pixels=images.reshape(len(images), -1))
        return engine.load(Examples(rows, labels.astype(np.float32)[:, None]))

    weights = {}
    for index, layer in enumerate(start[::2]):
        weights[f"weight{index}"] = layer.weight.detach().numpy().T.copy()
        weights[f"bias{index}"] = layer.bias.detach().numpy().copy()
    inputs = Inputs(pixels=784, pixel_values=fit_pixel_values(images, "unit"))
    network = perceptron(inputs, hidden, SoftmaxCrossEntropy(10))
    engine = FusedEngine(network, StepRule(BATCH, "sgd", MOMENTUM), [MemberState(weights, 0)], usable_cores())
    chunk = load(images, y)
    for order in orders:
        engine.train(chunk, {0: Pass(order, np.full(-(-len(order) // BATCH), RATE))})
    outputs = engine.outputs(load(test_images, np.zeros(len(test_images))), {0: np.arange(len(test_images))})
    engine.close()
    return outputs[0].argmax(axis=1)


def agreement(images, y, test_images, y_test, seeds):
    X, X_test, rows = scaled(images), scaled(test_images), []
    for name, hidden in MODELS.items():
        ours, theirs = [], []
        for seed in range(seeds):
            start, orders = torch_network(hidden, seed), shuffles(len(y), seed)
            ours.append(engine_classes(start, hidden, images, y, orders, test_images) == y_test)
            theirs.append(torch_train(start, X, y, orders)(X_test) == y_test)
        ours, theirs = 100 * np.mean(ours), 100 * np.mean(theirs)
        rows.append((name, f"{ours:.2f}", f"{theirs:.2f}", "within 0.5", verdict(abs(ours - theirs) <= 0.5)))
    heading = f"test accuracy, %: same first weights and batches, mean of {seeds} seeds"
    print_table((heading, "plainnet", "PyTorch", "target", ""), rows)


def sklearn_fit(X, y, seed):
    model = neural_network.MLPClassifier(
        (256,),
        solver="sgd",
        alpha=0,
        batch_size=BATCH,
        learning_rate_init=RATE,
        momentum=MOMENTUM,
        nesterovs_momentum=False,
        max_iter=EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        return model.fit(X, y).predict


def jax_trainer(X, y):
    import jax
    import jax.numpy as jnp
    import optax

    X, y, optimizer = jnp.asarray(X), jnp.asarray(y), optax.sgd(RATE, MOMENTUM)
    steps = len(X) // BATCH  # `scan` needs equal batches: the short one is left out

    def logits(layers, rows):
        (w1, b1), (w2, b2) = layers
        return jax.nn.relu(rows @ w1 + b1) @ w2 + b2

    def loss(layers, rows, labels):
        return optax.softmax_cross_entropy_with_integer_labels(logits(layers, rows), labels).mean()

    @jax.jit
    def epoch(state, X, y, batches):
        def step(state, batch):
            layers, moments = state
            updates, moments = optimizer.update(jax.grad(loss)(layers, X[batch], y[batch]), moments)
            return (optax.apply_updates(layers, updates), moments), None

        return jax.lax.scan(step, state, batches)[0]

    def fit(seed, epochs=EPOCHS):
        start = torch_network((256,), seed)[::2]
        layers = [tuple(jnp.asarray(part.detach().numpy().T) for part in (a.weight, a.bias)) for a in start]
        state = (layers, optimizer.init(layers))
        for order in shuffles(len(X), seed)[:epochs]:
            state = epoch(state, X, y, order[: steps * BATCH].reshape(steps, BATCH))
        layers = jax.block_until_ready(state[0])
        return lambda rows: np.asarray(logits(layers, rows).argmax(axis=1))

    fit(0, epochs=1)  # compiles
    return fit


def speed(images, y, test_images, y_test, rounds, with_default):
    X, X_test = scaled(images), scaled(test_images)

    def torch_fit(seed):
        return torch_train(torch_network((256,), seed), X, y, shuffles(len(y), seed))

    # Each fit takes a seed and returns a predicting function, for the test input beside it.
    contenders = {
        "plainnet": (lambda seed: textbook_model((256,), seed).fit(images, y).predict, test_images),
        "scikit-learn": (lambda seed: sklearn_fit(X, y, seed), X_test),
        "PyTorch, indexed tensors, fused optimiser": (torch_fit, X_test),
        "JAX, a jitted `scan` an epoch": (jax_trainer(X, y), X_test),
    }
    textbook_model((256,), 0).fit(images[:200], y[:200])
    if with_default:
        MLPClassifier(epochs=1).fit(images[:200], y[:200])
        contenders["default"] = (
            lambda seed: MLPClassifier(random_state=seed).fit(images, y).predict,
            test_images,
        )
    torch_train(torch_network((256,), 0), X, y, [np.arange(200)])
    sklearn_fit(X[:200], y[:200], 0)
    times, accuracies = {name: [] for name in contenders}, {name: [] for name in contenders}
    for seed in range(rounds):  # in turns, so that a slow spell of the machine falls on all alike
        for name, (fit, test_input) in contenders.items():
            fitted = []
            times[name].append(seconds(lambda: fitted.append(fit(seed))))  # noqa: B023
            accuracies[name].append(100 * np.mean(fitted[0](test_input) == y_test))
    taken = {name: statistics.median(each) for name, each in times.items()}

    rows = []
    for name, target in zip(contenders, (None, 3.5, 1.8, 1.8 if LANES == 16 else 1.5), strict=False):
        ratio = taken[name] / taken["plainnet"]
        outcome = (f"{ratio:.2f}×", f"{target}×", verdict(ratio >= target)) if target else ("", "", "")
        rows.append((name, f"{taken[name]:.2f}", f"{np.mean(accuracies[name]):.2f}", *outcome))
    print_table(("fashion MLP recipe", "seconds", "test accuracy, %", "speed-up", "target", ""), rows)
    flops = EPOCHS * len(y) * 2 * (2 * 784 * 256 + 3 * 256 * 10)  # the input needs no gradient
    share = flops / taken["plainnet"] / 1e9 / (peak_gflops() * usable_cores())
    print(f"{share:.0%} of the cores' peak, of 75% wanted: {verdict(share >= 0.75)}.\n")
    if not with_default:
        return

    scores, ours, limit = accuracies["default"], taken["default"], taken["scikit-learn"]
    spread = f"{np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
    print_table(
        ("`MLPClassifier()`", "measured", "target", ""),
        [
            (f"test accuracy, %, mean of {rounds} seeds", spread, "90.0", verdict(np.mean(scores) >= 90)),
            ("seconds", f"{ours:.2f}", f"under scikit-learn's {limit:.2f}", verdict(ours < limit)),
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION)
    parser.add_argument("--rows", type=int, help="train on this many images, to check the script")
    parser.add_argument("--only", choices=("agreement", "speed"))
    parser.add_argument("--seeds", type=int, default=5, help="for the agreement with PyTorch")
    parser.add_argument("--rounds", type=int, default=3, help="in each, every contender is timed once")
    parser.add_argument("--no-default", action="store_true", help="time only the textbook recipe")
    options = parser.parse_args()
    images, y = (part[: options.rows] for part in read_part(options.data, "train"))
    torch.set_num_threads(usable_cores())
    print(machine())
    data = images, y, *read_part(options.data, "t10k")
    if options.only != "speed":
        agreement(*data, options.seeds)
    if options.only != "agreement":
        speed(*data, options.rounds, not options.no_default)


if __name__ == "__main__":
    main()

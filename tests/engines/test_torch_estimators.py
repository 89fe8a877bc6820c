"""The torch engine and `to_torch`, as the estimators offer them."""

import copy
import logging
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from engine_cases import mlp
from scipy.sparse import random_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from plainnet import MLPClassifier, MLPRegressor, load
from plainnet.encoders.rows import Inputs, Rows
from plainnet.engines.interface import StepRule
from plainnet.support.errors import DivergenceError, InputError
from plainnet.training.networks import engine_choice
from plainnet.training.networks.engine_choice import estimate_work

on_each_device = pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])


def problems():
    rng, count = np.random.default_rng(0), 300
    x, colour = rng.standard_normal((count, 3)), rng.choice(["red", "green", "blue"], count)
    frame = pd.DataFrame({"a": x[:, 0], "b": np.where(x[:, 2] > 1, np.nan, x[:, 1]), "colour": colour})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D")
    value = 100 + 10 * np.abs(x[:, 0]) + 5 * (colour == "red")
    texts = [f"the {name} thing was number {rng.integers(30)} of all" for name in colour]
    images, sparse = (
        rng.integers(0, 256, (count, 6, 5), np.uint8),
        random_array((count, 40), density=0.2, rng=0),
    )
    small = {"hidden_layer_sizes": (16, 8), "epochs": 6, "dropout": 0.2, "random_state": 0}
    return {
        "table": (MLPRegressor(**small), frame, value),
        "quantiles, many levels": (
            MLPRegressor(**small, quantiles=[0.1, 0.9], column_types={"shop": "category"}),
            frame.assign(shop=rng.integers(0, 50, count)),
            value,
        ),
        "two targets": (MLPRegressor(**small, recipe="textbook"), frame, x[:, :2] + x[:, 1::-1] / 2),
        "stopped early": (MLPRegressor(**small | {"epochs": 12}, patience=1), frame, rng.random(count)),
        "binary": (MLPClassifier(**small, activation="leaky_relu"), frame, value > 108),
        "categories alone": (MLPClassifier(**small), frame[["colour"]], value > 108),
        "labels": (MLPClassifier(**small, activation="tanh"), x, (x > 0).astype(int)),
        "text": (MLPClassifier(**small), texts, colour),
        "sparse": (
            MLPRegressor(hidden_layer_sizes=(), epochs=3, random_state=0),
            sparse,
            sparse @ np.ones(40),
        ),
        "images": (MLPClassifier(**small), images, images[:, 0, 0] // 86),
    }


PROBLEMS = problems()


def values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@on_each_device
@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_engines_give_the_same_model_with_dropout_on(device, problem, in_float32):
    model, X, y = PROBLEMS[problem]
    fused = clone(model).set_params(engine="fused").fit(X, y)
    found = clone(model).set_params(engine="torch", device=device).fit(X, y)
    assert found.history_.keys() == fused.history_.keys()
    for name, expected in fused.history_.items():
        np.testing.assert_allclose(found.history_[name], expected, rtol=5e-3, atol=1e-4, err_msg=name)
    assert found.score(X, y) == pytest.approx(fused.score(X, y), abs=0.005)
    np.testing.assert_allclose(values(found, X), values(fused, X), rtol=1e-3, atol=1e-3)


@on_each_device
def test_a_fit_repeats_and_neither_heeds_nor_changes_torchs_global_state(device):
    model, X, y = PROBLEMS["table"]
    model = clone(model).set_params(engine="torch", device=device)
    expected = model.fit(X, y).predict(X)

    def global_state():
        generators = [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
        flags = torch.get_num_threads(), torch.get_float32_matmul_precision(), torch.is_grad_enabled()
        return [state.tolist() for state in generators], flags, torch.get_default_dtype()

    threads = torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(3)
    try:
        before = global_state()
        with torch.autocast(device):
            np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
        model.to_torch()
        assert global_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(threads)


@on_each_device
def test_divergence_is_reported(device):
    _, X, y = PROBLEMS["table"]
    with pytest.raises(DivergenceError, match="lower learning rate"):
        MLPRegressor(recipe="textbook", optimizer="sgd", learning_rate=50, engine="torch", device=device).fit(
            X, y
        )


@on_each_device
@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_module_reproduces_predictions_from_raw_data(device, problem):
    model, X, y = PROBLEMS[problem]
    model = clone(model).fit(X, y)
    module = pickle.loads(pickle.dumps(copy.deepcopy(model.to_torch()))).to(device)
    found = module(**module.encode(X)).detach().cpu().numpy()
    assert found.shape == values(model, X).shape
    np.testing.assert_allclose(found, values(model, X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("problem", ["binary", "text"])
def test_the_module_of_a_loaded_model_can_be_trained_further_and_is_a_copy(problem, tmp_path):
    model, X, y = PROBLEMS[problem]
    clone(model).set_params(epochs=1).fit(X, y).save(tmp_path / "model.plainnet")
    model = load(tmp_path / "model.plainnet")
    before, module = model.predict_proba(X), model.to_torch()
    tensors, answers = module.encode(X), torch.tensor(np.searchsorted(model.classes_, y))
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.01), []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(torch.nn.functional.nll_loss(module(**tensors).log(), answers))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.8 * losses[0]
    assert all(parameter.grad is not None for parameter in module.parameters())
    np.testing.assert_array_equal(copy.deepcopy(model).predict_proba(X), before)


def test_an_unfitted_model_has_no_module():
    with pytest.raises(NotFittedError):
        MLPRegressor().to_torch()


@pytest.mark.parametrize(
    ("engine", "device", "message"),
    [
        ("fused", "cuda", "only on the CPU"),
        ("auto", "cuda:99", "finds no device 'cuda:99'"),
        ("torch", "cuda:99", "finds no device 'cuda:99'"),
        ("auto", "gpu", "device must be"),
    ],
)
def test_impossible_hardware(engine, device, message):
    _, X, y = PROBLEMS["table"]
    with pytest.raises(InputError, match=message):
        MLPRegressor(engine=engine, device=device).fit(X, y)


def test_auto_stays_on_the_cpu_and_mentions_a_gpu_only_for_a_large_job(monkeypatch, caplog):
    monkeypatch.setattr(engine_choice.shutil, "which", lambda name: name)
    runtime = engine_choice.Runtime(threads=8)
    small, large = (
        estimate_work(network, StepRule(256), members=1, epochs=30, rows=100_000, sample=Rows(100))
        for network in (mlp(Inputs(8), (64, 32), 1), mlp(Inputs(800), (1024, 1024), 1))
    )
    with caplog.at_level(logging.INFO, "plainnet"):
        assert engine_choice.torch_device(runtime, small) is None
        assert engine_choice.torch_device(replace(runtime, device="cpu"), large) is None
        assert not caplog.messages
        assert engine_choice.torch_device(runtime, large) is None
    assert 'device="cuda"' in caplog.text


@on_each_device
def test_a_small_fit_and_a_torch_engines_model_need_no_torch(device, tmp_path):
    model, X, y = PROBLEMS["labels"]
    clone(model).set_params(engine="torch", device=device).fit(X, y).save(tmp_path / "model.plainnet")
    program = (
        "import sys, numpy, plainnet; X = numpy.random.rand(50, 3); plainnet.MLPRegressor().fit(X, X[:, 0]); "
        "plainnet.load(sys.argv[1]).predict(X); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.plainnet"], check=True)

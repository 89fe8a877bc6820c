"""Candidates are weighted on their held-out rows, and a time limit shortens their schedules."""

import itertools
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scale_data import assert_same_weights, shop_table
from sklearn.metrics import log_loss

from plainnet import MLPClassifier, MLPRegressor, load
from plainnet.columns.inputs import conform_table
from plainnet.encoders.rows import Examples
from plainnet.engines.fused.engine import FusedEngine
from plainnet.model.target import RegressionTarget, class_target
from plainnet.support.errors import DivergenceError, InputError
from plainnet.training import network_choices
from plainnet.training.combiner import weigh
from plainnet.training.held_out import HeldOut
from plainnet.training.networks.input_noise import InputNoise
from plainnet.training.networks.spec import NetworkSpec
from plainnet.training.recipes import auto_recipe
from plainnet.training.settings import changed

TABLE, NEW = shop_table(600), shop_table(2000, seed=1)
X = TABLE.drop("sales", "grade")


def held_out(outputs, y):
    return [
        HeldOut(np.arange(len(y)), each.reshape(len(y), -1), y[:, None], np.ones(len(y))) for each in outputs
    ]


def test_independent_errors_are_weighted_by_their_precision():
    rng, spreads = np.random.default_rng(0), np.array([1, 1.5, 2])
    y = rng.normal(size=20_000)
    held = held_out([y + spread * rng.normal(size=len(y)) for spread in spreads], y)
    np.testing.assert_allclose(weigh(RegressionTarget(), held), spreads**-2 / (spreads**-2).sum(), atol=0.015)


def test_a_mixture_of_classifiers_is_found_and_a_useless_one_dropped():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(3, 20_000))
    y = rng.random(20_000) < np.array([0.7, 0.3, 0]) @ (1 / (1 + np.exp(-logits)))
    weights = weigh(class_target([0, 1]), held_out(logits, y.astype(float)))
    np.testing.assert_allclose(weights[:2], [0.7, 0.3], atol=0.02)
    assert weights[2] == 0


def test_few_rows_leave_the_weights_nearer_to_equal():
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    outputs = [y + spread * rng.normal(size=5000) for spread in (1, 3)]
    few, many = (weigh(RegressionTarget(), held_out([z[:n] for z in outputs], y[:n]))[0] for n in (10, 5000))
    assert 0.5 < few < many - 0.03 and many == pytest.approx(0.9, abs=0.015)


@pytest.fixture(scope="module")
def model():
    return MLPClassifier(random_state=0).fit(X, TABLE["grade"])


def test_the_candidates_are_listed_and_saved(model, tmp_path, plainnet):  # noqa: F811
    found = model.candidates_
    assert found.columns == ["name", "loss", "weight", "seconds"]
    assert found["name"].n_unique() == found.height > 2 and (found["weight"] > 0).sum() > 1
    assert found["weight"].sum() == pytest.approx(1)
    assert model.settings_["name"] == found.sort("weight")["name"][-1]
    on_new_rows = log_loss(NEW["grade"], model.predict_proba(NEW))
    assert found["loss"].min() == pytest.approx(on_new_rows, rel=0.25)
    model.save(path := tmp_path / "m.plainnet")
    assert load(path).candidates_.equals(found)
    assert json.loads(plainnet("inspect", path, "--json").out)["candidates"] == found.to_dicts()
    model.report(NEW, NEW["grade"], tmp_path / "page.html")
    for shown in (plainnet("inspect", path).out, (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert all(name in shown for name in found["name"])


def test_one_seed_gives_one_blend_on_any_threads(model):
    other = MLPClassifier(random_state=0, n_jobs=1).fit(X, TABLE["grade"])
    assert_same_weights(model, other)
    assert model.candidates_["weight"].equals(other.candidates_["weight"])


def test_a_number_of_members_is_the_models_own():
    chosen = MLPRegressor(members=1, random_state=0).fit(X, TABLE["sales"])
    assert sorted(chosen.candidates_["weight"])[-2:] == [0, 1]
    assert chosen.coefs_[-1].shape[1] == 1


def test_a_saved_blend_goes_on_learning(model, tmp_path):
    model.save(tmp_path / "model")
    going_on, more = load(tmp_path / "model"), shop_table(6000, seed=2)
    for chunk in more.iter_slices(1000):
        going_on.partial_fit(chunk.drop("sales", "grade"), chunk["grade"])
    before, after = (log_loss(NEW["grade"], each.predict_proba(NEW)) for each in (model, going_on))
    assert after < before
    assert [each.share for each in going_on.model_.members] == [each.share for each in model.model_.members]


def test_a_candidate_that_diverges_does_not_end_the_fit(monkeypatch):
    def with_wild_ones(count):
        def choose(*arguments):
            recipe = auto_recipe(*arguments)
            wild = changed(recipe.first, {"name": "wild", "optimizer": "sgd", "learning_rate": 1e6})
            return replace(recipe, candidates=(wild, recipe.candidates[1])[:count], if_noisy=None)

        monkeypatch.setattr(network_choices, "auto_recipe", choose)
        return MLPRegressor(random_state=0).fit(X, TABLE["sales"])

    survivor = with_wild_ones(2)
    assert survivor.candidates_.row(-1)[:3] == ("wild", None, 0)
    assert survivor.score(NEW, NEW["sales"]) > 0.7
    with pytest.raises(DivergenceError):
        with_wild_ones(1)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in training: a millisecond for each member's step. It also notes the rates."""
    state, train = {"now": 1.0, "rates": []}, FusedEngine.train

    def timed(engine, chunk, passes):
        state["now"] += sum(len(each.rates) for each in passes.values()) / 1000
        state["now"] += state.pop("compiling", 0)
        state["rates"] += list(next(iter(passes.values())).rates)
        return train(engine, chunk, passes)

    monkeypatch.setattr(FusedEngine, "train", timed)
    monkeypatch.setattr("time.monotonic", lambda: state["now"])
    return state


@pytest.mark.parametrize(("limit", "rows"), list(itertools.product([0.5, 2.0, 5.0], [600, 50_000])))
def test_a_time_limit_is_kept_and_leaves_a_usable_model(clock, limit, rows):
    table = shop_table(rows)
    model = MLPRegressor(time_limit=limit, random_state=0).fit(table.drop("grade"), "sales")
    assert clock["now"] - 1 <= 1.05 * limit
    assert model.score(NEW, NEW["sales"]) > 0.6


def test_a_hurried_schedule_still_rises_and_falls_to_zero(clock):
    few = TABLE.drop("grade").head(190)  # too few for a scout, whose rates would come first
    MLPRegressor(time_limit=1, epochs=10_000, learning_rate=0.01, random_state=0).fit(few, "sales")
    rates = np.array(clock["rates"])
    assert 0.9 < clock["now"] - 1 <= 1
    assert rates.max() == pytest.approx(0.01, rel=0.05) and rates[-1] < 1e-4
    paced = rates[8:]  # the first steps only time the engine
    assert paced.argmax() / len(paced) == pytest.approx(0.1, abs=0.02)


def test_a_pause_to_compile_is_not_taken_for_slow_steps(clock):
    clock["compiling"] = 10
    MLPRegressor(time_limit=15, epochs=10_000, random_state=0).fit(X, TABLE["sales"])
    assert 14 < clock["now"] - 1 <= 15


def test_a_limit_that_is_used_up_still_trains_and_says_so(clock):
    clock["compiling"] = 10
    with pytest.warns(UserWarning, match="took 10 s, more than time_limit=2"):
        model = MLPRegressor(time_limit=2, random_state=0).fit(X, TABLE["sales"])
    assert model.score(NEW, NEW["sales"]) > 0.5


def test_a_generous_limit_changes_nothing(clock, model):
    unhurried = MLPClassifier(time_limit=1e6, random_state=0).fit(X, TABLE["grade"])
    assert unhurried.candidates_["name"].equals(model.candidates_["name"])
    np.testing.assert_allclose(unhurried.predict_proba(NEW), model.predict_proba(NEW), atol=0.1)


def test_a_time_limit_that_cannot_work_is_refused(tmp_path):
    with pytest.raises(InputError, match="time_limit must be a positive number"):
        MLPRegressor(time_limit=0).fit(X, TABLE["sales"])
    with pytest.raises(InputError, match="cannot be resumed"):
        MLPRegressor(time_limit=5, checkpoint=tmp_path).fit(X, TABLE["sales"])


def test_a_table_that_shows_itself_noisy_gets_short_candidates_and_resumes_with_them(tmp_path):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(600, 8)), rng.normal(size=600)
    first, again = (
        MLPRegressor(random_state=0, checkpoint=tmp_path).fit(X, X[:, 0] + 2 * noise) for _ in range(2)
    )
    assert first.candidates_["name"].to_list() == ["brisk", "short", "masked"]
    np.testing.assert_array_equal(first.predict(X), again.predict(X))
    clear = MLPRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1] + noise / 100)
    assert clear.candidates_["name"].to_list() == ["brisk", "long", "masked"]


def test_only_the_winners_of_the_race_get_members_that_train_on_every_row(monkeypatch):
    trained, fit = [], NetworkSpec.fit

    def noting(spec, task, features, runtime, file):
        trained.append((spec.name, features.sizes[0, :, 0].tolist()))
        return fit(spec, task, features, runtime, file)

    monkeypatch.setattr(NetworkSpec, "fit", noting)
    X = np.random.default_rng(0).uniform(-1, 1, (5000, 1))  # one column, so there is no scout
    found = MLPRegressor(epochs=5, random_state=0).fit(X, np.sin(20 * X[:, 0]))
    weights = dict(found.candidates_.select("name", "weight").rows())
    winners = sorted((name for name in weights if weights[name] >= 0.15), key=lambda name: -weights[name])
    assert 0 < len(winners) < len(weights)
    assert [name for name, _ in trained] == [*weights, *winners]
    assert all(len(rows) == 2 and max(rows) < 4200 for _, rows in trained[: len(weights)])
    assert all(rows == [5000, 5000] for _, rows in trained[len(weights) :])
    shares = [group.shares.sum() for group in found.model_.groups]
    np.testing.assert_allclose(shares, [weight for weight in weights.values() if weight])


@pytest.mark.parametrize("given", [{"validation_fraction": 0.2}, {"patience": 3}, {"cv": 4}])
def test_the_users_own_way_of_holding_rows_out_gets_no_added_members(given):
    found = MLPRegressor(epochs=2, random_state=0, **given).fit(X, TABLE["sales"])
    assert {len(group.weights) for group in found.model_.groups} == {4}


def test_input_noise_spoils_only_what_it_should():
    rng = np.random.default_rng(0)
    table = shop_table(2000).with_columns(street=pl.Series([f"s{k}" for k in rng.integers(50, size=2000)]))
    fitted = MLPRegressor(epochs=1, effort="quick").fit(table.drop("grade"), "sales").model_
    plan = fitted.leader.plan
    rows = plan.encode(conform_table(table, plan.schema))
    spoilt = InputNoise(0.1, 0.8).spoilt(plan, Examples(rows, np.zeros((2000, 1))), epoch=0).rows
    is_statistic = np.array(["(" in name and column == "street" for column, name in plan.features("numbers")])
    swapped = (spoilt.numbers != rows.numbers).mean(axis=0)
    assert is_statistic.any() and not swapped[is_statistic].any()
    assert swapped[0] == pytest.approx(0.1, abs=0.025)
    assert all(
        np.isin(after, before).all() for after, before in zip(spoilt.numbers.T, rows.numbers.T, strict=True)
    )
    np.testing.assert_allclose((spoilt.codes == 0).mean(axis=0), [0, 0.8], atol=0.03)

"""`decide`, `predict_set` and `embed`, on rows whose true probabilities are known."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from jsonschema_rs import Draft202012Validator
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

from plainnet import (
    BlendClassifier,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    Predictor,
    load,
    scan_table,
)
from plainnet.model.prototypes import fit_prototypes
from plainnet.model.reliability import Reliability, fit_reliability
from plainnet.serve import create_app
from plainnet.support.errors import InputError, PlainnetWarning
from plainnet.support.wording import called_from

CLASSES = np.array(["=keep", "a:b", "sell"])  # a spreadsheet's formula, and the mark within a cost
QUICK = {"effort": "quick", "random_state": 0, "n_jobs": 1}


def rows(count, seed):
    """X, y and the true probabilities. `twin` is all but a copy of `x`."""
    rng = np.random.default_rng(seed)
    x, z, north = rng.normal(size=count), rng.normal(size=count), rng.random(count) < 0.5
    chances = softmax(np.column_stack([3 * x, 2 * z + north, np.full(count, -1)]), axis=1)
    y = CLASSES[(chances.cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)]
    columns = {
        "x": x,
        "z": z,
        "twin": x + rng.normal(0, 0.3, count),
        "side": np.where(north, "north", "south"),
    }
    return pl.DataFrame(columns), y, chances


X, Y, _ = rows(4000, 0)
NEW, NEW_Y, TRUE_CHANCES = rows(6000, 1)
TEXTS = [
    f"{opening} {topic} {ending}"
    for topic in ("refund", "parcel", "password")
    for opening in ("please see my", "what about the", "i ask about a", "help with this")
    for ending in ("today", "now, thanks", "again?", "for me", "soon")
]
TOPICS = np.repeat(["money", "post", "login"], 20)


@pytest.fixture(scope="module")
def models():
    return {
        "mlp": MLPClassifier(**QUICK).fit(X, Y),
        "blend": BlendClassifier(**QUICK).fit(X, Y),
        "linear": LogisticRegression().fit(X, Y),
        "class weights": LogisticRegression(class_weight={"sell": 8}).fit(X, Y),
    }


@pytest.fixture(params=["mlp", "blend", "linear", "class weights"])
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="module")
def saved(models, tmp_path_factory):
    models["mlp"].save(path := tmp_path_factory.mktemp("deciding") / "model.plainnet")
    return path


def precision_of(decided, y):
    return (decided["prediction"] == pl.Series(y)).mean()


def coverage_of(model, X, y, coverage):
    return model.predict_set(X, coverage)[np.arange(len(y)), np.searchsorted(model.classes_, y)].mean()


@pytest.mark.parametrize("level", [0.85, 0.95])
def test_new_rows_meet_the_precision_and_the_coverage(model, level):
    decided = model.decide(NEW, precision=level)
    assert decided.columns == ["prediction", "confidence", "unfamiliar"]
    assert 0 < decided["prediction"].is_null().mean() < 0.8
    # Under a thousand rows are held out, and only the surest of those show a high precision.
    assert level - 0.02 < precision_of(decided, NEW_Y) < level + 0.035
    assert coverage_of(model, NEW, NEW_Y, level) == pytest.approx(level, abs=0.025)


def test_with_no_goal_it_gives_what_predict_does(models):
    decided = models["mlp"].decide(NEW)
    assert decided["prediction"].to_list() == models["mlp"].predict(NEW).tolist()
    np.testing.assert_array_equal(decided["confidence"], models["mlp"].predict_proba(NEW).max(axis=1))


def test_costs_come_close_to_the_least_that_the_true_probabilities_allow(model):
    costs = {("sell", "=keep"): 6, ("a:b", "sell"): 0.2}
    matrix = np.array([[0, 1, 1], [1, 0, 0.2], [6, 1, 0]])

    def regret(answers):
        paid = (TRUE_CHANCES @ matrix)[np.arange(len(NEW)), np.searchsorted(CLASSES, answers)]
        return (paid - (TRUE_CHANCES @ matrix).min(axis=1)).mean()

    assert regret(model.decide(NEW, costs=costs)["prediction"].to_list()) < regret(model.predict(NEW)) / 2


def test_a_threshold_still_decides_and_the_precision_allows_for_it():
    model = LogisticRegression(threshold=0.1, pos_label=True).fit(X, Y == "sell")
    assert model.decide(NEW)["prediction"].to_list() == model.predict(NEW).tolist()
    decided = model.decide(NEW, precision=0.85)
    assert decided["prediction"].dtype == pl.Boolean
    assert precision_of(decided, NEW_Y == "sell") == pytest.approx(0.85, abs=0.025)


def test_weights_count_in_the_coverage():
    weights, new_weights = (np.where(table["x"].abs() < 0.5, 10.0, 1.0) for table in (X, NEW))
    sets = LogisticRegression().fit(X, Y, sample_weight=weights).predict_set(NEW, 0.8)
    covered = sets[np.arange(len(NEW)), np.searchsorted(CLASSES, NEW_Y)]
    assert np.average(covered, weights=new_weights) == pytest.approx(0.8, abs=0.025)
    assert covered.mean() > 0.83


def test_a_linear_model_that_memorises_copies_promises_only_what_new_rows_get():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(3500, 150))
    y = wide[:, 0] + rng.normal(size=3500) > 0
    model = LogisticRegression().fit(np.tile(wide[:500], (3, 1)), np.tile(y[:500], 3))
    assert coverage_of(model, wide[500:], y[500:], 0.9) == pytest.approx(0.9, abs=0.04)


def test_what_held_out_rows_do_not_show_is_not_promised():
    model = LogisticRegression().fit(X[:40], Y[:40])
    with pytest.warns(PlainnetWarning, match="No row is answered"):
        assert model.decide(NEW[:5], precision=0.99)["prediction"].to_list() == [None] * 5
    with pytest.warns(PlainnetWarning, match="every class"):
        assert model.predict_set(NEW[:5], 0.99).all()


def test_tied_probabilities_are_never_undercovered():
    predicted = np.repeat([[0.7, 0.3], [0.9, 0.1]], 100, axis=0)
    truth = np.repeat([0, 1, 0, 1], [70, 30, 90, 10])
    curve = fit_reliability(predicted, predicted.argmax(axis=1), truth, np.ones(200)).coverage
    assert 0.1 < curve.thresholds_reaching(0.9).max() <= 0.3


@pytest.mark.parametrize("seed", range(5))
def test_the_summaries_show_no_single_row(seed):
    rng = np.random.default_rng(seed)
    predicted, truth = rng.dirichlet([0.3] * 3, 150), rng.integers(3, size=150)
    curve = fit_reliability(predicted, predicted.argmax(axis=1), truth, np.ones(150)).coverage
    edges = [*curve.thresholds_reaching(0), 2]
    assert np.histogram(predicted[np.arange(150), truth], edges)[0].min() >= 5

    vectors = np.repeat(rng.normal(size=(150, 8)), rng.choice([1, 30], 150), axis=0)
    prototypes = fit_prototypes(vectors, None, 1000)
    assert len(prototypes.centres) <= 15
    assert cdist(prototypes.origin + prototypes.step * prototypes.centres.astype(float), vectors).min() > 0.5


@pytest.mark.parametrize("cell", [{"x": 40.0}, {"side": "east"}, {"z": None}], ids=str)
def test_an_odd_cell_makes_a_row_unfamiliar(model, cell):
    usual = model.decide(NEW[:1000])["unfamiliar"]
    odd = model.decide([row | cell for row in NEW[:10].to_dicts()])["unfamiliar"]
    assert 0.7 < usual.median() < 1.4
    assert odd.min() > usual.quantile(0.95)


def test_so_does_an_odd_combination_of_usual_cells():
    amounts = (X["x"] + X["twin"] + X["z"]).to_numpy()
    model = LinearRegression().fit(X.select("x", "twin"), amounts)
    far = NEW.filter(pl.col("x").abs().is_between(1, 2))
    usual, odd = model.decide(far), model.decide(far.with_columns(twin=-pl.col("twin")))
    assert usual.columns == ["prediction", "unfamiliar"]
    scores = np.append(usual["unfamiliar"], odd["unfamiliar"])
    assert roc_auc_score(np.repeat([0, 1], len(far)), scores) > 0.95


def test_a_rows_answer_depends_on_no_other_row(model, tmp_path):
    model.save(tmp_path / "model")
    NEW[:30].write_parquet(tmp_path / "rows.parquet")
    asked = {"precision": 0.9, "reasons": 2}
    together = model.decide(NEW[:30], **asked)
    predictor = Predictor(tmp_path / "model")
    alone = pl.concat(predictor.decide(row, **asked) for row in NEW[:30].to_dicts())
    assert_frame_equal(alone, together, rel_tol=1e-3)
    scan = scan_table(tmp_path / "rows.parquet", chunk_rows=7)
    assert_frame_equal(load(tmp_path / "model").decide(scan, **asked), together, rel_tol=1e-3)
    np.testing.assert_array_equal(predictor.predict_set(scan, 0.95), model.predict_set(NEW[:30], 0.95))
    np.testing.assert_allclose(predictor.embed(NEW[3:4])[0], model.embed(NEW[:30])[3], atol=1e-4)


def test_neighbouring_vectors_have_like_probabilities(model):
    vectors = model.embed(NEW[:500])
    assert vectors.dtype == np.float32
    neighbours = cdist(vectors, vectors).argsort(axis=1)[:, 1]
    assert np.abs(TRUE_CHANCES[neighbours] - TRUE_CHANCES[:500]).mean() < 0.06


def test_reasons_speak_for_the_class_that_was_chosen():
    rng = np.random.default_rng(0)
    late, income = rng.integers(0, 5, 600), rng.normal(50, 10, 600)
    loans = pl.DataFrame({"late": late, "income": income})
    risk = late - income / 10 + 3 + rng.logistic(size=600)
    model = LogisticRegression().fit(loans, np.where(risk > 0, "bad", "good"))
    asked = [{"late": 4, "income": 41.5}, {"late": 0, "income": 45}, {"late": 3, "income": 70}]
    assert model.decide(asked, reasons=2).drop("confidence", "unfamiliar").rows() == [
        ("bad", "late is 4", "income is 41.5"),
        ("good", "late is 0", None),
        ("good", "income is 70", None),
    ]
    assert model.decide(asked[2], costs={("bad", "good"): 50}, reasons=1)["reason_1"].item() == "late is 3"
    sparse = LogisticRegression().fit(csr_array(loans.to_numpy()), risk > 0)
    assert sparse.decide(csr_array([[4.0, 50]]), reasons=1)["reason_1"].item() == "x0 is 4"


def test_among_several_classes_they_follow_the_costs(models):
    row = {"x": 1.0, "z": -2.0, "twin": 1.0, "side": "south"}
    assert models["linear"].decide(row, reasons=1)["reason_1"].item() == "x is 1"
    row |= {"x": -1.0, "z": 1.5, "twin": -1.0}
    decided = models["linear"].decide(row, costs={("=keep", "a:b"): 1e6, ("=keep", "sell"): 1e7}, reasons=1)
    assert decided["prediction"].item() == "=keep"
    assert decided["reason_1"].item() not in ("x is -1", "z is 1.5")


@pytest.mark.filterwarnings("ignore:Column 'x' all but equals")
@pytest.mark.parametrize(("centre", "unit"), [(0, 1e-9), (0, 1e9), (1e9, 1)])
def test_rounding_error_is_no_reason_in_any_units(centre, unit):
    table = X[:200].select("x", "z")
    model = LinearRegression().fit(table, centre + unit * table["x"].to_numpy())
    decided = model.decide({"x": 2, "z": 1}, reasons=2)
    assert decided.select("reason_1", "reason_2").row(0) == ("x is 2 (raises it)", None)


def test_an_additive_models_band_of_no_points_is_no_reason():
    table = X[:600].select("x", "z", "side")
    model = MLPClassifier(hidden_layer_sizes=(), **QUICK).fit(table, table["x"] + table["z"] > 0)
    decided, parts = model.decide(table, reasons=3), model.explain(table).drop("baseline").to_numpy()
    towards_answer = parts * np.where(decided["prediction"], 1, -1)[:, None]
    counts = decided.select(pl.sum_horizontal(pl.col("^reason.*$").is_not_null())).to_series()
    assert ((towards_answer > 0) & (towards_answer < 1e-9)).any()
    assert counts.to_list() == (towards_answer > 1e-4).sum(axis=1).tolist()


def test_the_servers_messages_name_no_flag(saved):
    with called_from(command_line=True):  # as under plainnet serve
        answer = TestClient(create_app(saved)).post(
            "/predict", json={"rows": [NEW.row(0, named=True)], "precision": 90}
        )
    assert "precision" in answer.json()["error"]
    assert "--" not in answer.json()["error"]


def test_a_numbers_reasons_say_which_way_they_work():
    days = pl.date_range(date(2020, 1, 1), date(2020, 7, 18), eager=True)
    table = X[:200].select("side", day=days)
    model = LinearRegression().fit(table, np.arange(200) - 30 * (table["side"] == "north").to_numpy())
    decided = model.decide({"side": "north", "day": date(2020, 7, 10)}, reasons=3)
    assert decided.row(0)[2:] == ("day is 2020-07-10 (raises it)", "side is north (lowers it)", None)


@pytest.mark.parametrize("model", [MLPClassifier(**QUICK), LogisticRegression(C=10)], ids=["mlp", "linear"])
def test_a_texts_reasons_are_its_words_and_unknown_words_are_unfamiliar(model):
    decided = model.fit(TEXTS, TOPICS).decide(
        ["what about my refund?", "zebra quantum xylophone", None], reasons=1
    )
    assert decided["prediction"][0] == "money"
    assert decided["reason_1"][0] == "text has “refund”"
    assert decided["reason_1"][1:].to_list() == [None, None]
    unseen = model.decide(["zebra, lawyer! refunded", "about zebra my lawyer refund"], reasons=5)
    named = " ".join(filter(None, unseen.select("^reason.*$").to_numpy().ravel()))
    assert ("“refunded”" in named) == isinstance(model, MLPClassifier)  # the other reads no pieces of words
    assert "zebra" not in named
    assert "lawyer" not in named
    assert decided["unfamiliar"][1] > model.decide(TEXTS)["unfamiliar"].max()
    assert model.predict_set(TEXTS, 0.8).shape == (60, 3)


def test_words_and_cells_are_ranked_together():
    paid = np.arange(60) % 2
    tickets = pl.DataFrame({"paid": paid, "message": TEXTS})
    model = LogisticRegression(C=10, column_types={"message": "text"})
    model.fit(tickets, (TOPICS == "money") & (paid == 1))
    reasons = model.decide({"paid": 1, "message": "my refund"}, reasons=2).row(0)[3:]
    assert set(reasons) == {"paid is 1", "message has “refund”"}


@pytest.mark.parametrize("model", [MLPClassifier(**QUICK), LogisticRegression()], ids=["mlp", "linear"])
def test_images_have_all_but_reasons(model):
    rng, tops = np.random.default_rng(0), np.arange(200) % 2
    images = rng.integers(0, 40, (200, 10, 10), np.uint8)
    images[tops == 1, :5] += 200
    images[tops == 0, 5:] += 200
    model.fit(images[:150], tops[:150])
    usual = model.decide(images[150:], precision=0.9)
    assert precision_of(usual, tops[150:]) == 1
    assert model.decide(images.transpose(0, 2, 1))["unfamiliar"].min() > usual["unfamiliar"].max()
    assert len(model.embed(images)) == 200
    with pytest.raises(InputError, match="images have neither"):
        model.decide(images, reasons=1)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"precision": 90}, "between 0 and 1"),
        ({"precision": "0.9"}, "between 0 and 1"),
        ({"precision": 0.9, "costs": {}}, "not both"),
        ({"costs": {("sell", "buy"): 2}}, "'buy' is not one of the model's classes"),
        ({"costs": {("sell", "a:b"): np.nan}}, "finite"),
        ({"costs": [[0, 1], [5, 0]]}, "must be a dict"),
        ({"reasons": -1}, "whole number"),
        ({"reasons": None}, "whole number"),
    ],
)
def test_what_cannot_be_meant_is_refused(models, asked, message):
    with pytest.raises(InputError, match=message):
        models["linear"].decide(NEW[:2], **asked)


def test_other_targets_get_what_makes_sense_for_them():
    with pytest.raises(InputError, match="needs a classifier"):
        LinearRegression().fit(X[:100], "x").decide(NEW, precision=0.9)
    labels = LogisticRegression().fit(X[:100], Y[:100, None] == CLASSES)
    assert labels.decide(NEW[:2]).columns == ["prediction_0", "prediction_1", "prediction_2", "unfamiliar"]
    with pytest.raises(InputError, match="one class a row"):
        labels.predict_set(NEW)
    with pytest.raises(InputError, match="needs one target"):
        labels.decide(NEW, reasons=1)
    with pytest.raises(InputError, match="too many to be a row's vector"):
        LogisticRegression().fit(wide := csr_array(np.eye(30, 5000)), [0, 1] * 15).embed(wide)


def test_a_model_without_the_summaries_says_what_needs_a_new_fit(models, tmp_path):
    older = LogisticRegression(class_weight={"sell": 8})
    older.model_ = replace(models["class weights"].model_, reliability=Reliability(), prototypes=None)
    older.save(tmp_path / "older")
    learnt_on = load(tmp_path / "older").set_params(class_weight=None).partial_fit(X[:50], Y[:50])
    for model in (older, Predictor(tmp_path / "older"), learnt_on):
        with pytest.raises(InputError, match="needs a new fit"):
            model.predict_set(NEW)
        with pytest.raises(InputError, match="needs a new fit"):
            model.decide(NEW, precision=0.9)
        with pytest.warns(PlainnetWarning, match="needs a new fit"):
            assert model.decide(NEW[:3], reasons=1).null_count().row(0)[:3] == (0, 0, 3)
    with pytest.raises(InputError, match="class_weight"):
        Predictor(tmp_path / "older").decide(NEW, costs={})


@pytest.mark.parametrize("name", ["policies-MLPClassifier", "policies-BlendClassifier"])
def test_so_does_an_earlier_releases_file(name):
    model = Predictor(Path(__file__).parents[1] / "storage" / "saved" / "2" / f"{name}.plainnet")
    row = {"age": 30, "years": 1.25, "region": "n"}
    with pytest.raises(InputError, match="needs a new fit"):
        model.predict_set(row)
    with pytest.warns(PlainnetWarning, match="needs a new fit"):
        assert model.decide(row, reasons=1)["prediction"].to_list() == model.predict(row).tolist()
    assert len(model.embed(row)) == 1


def test_the_command_line_and_the_server_give_pythons_answers(models, saved, plainnet):  # noqa: F811
    model, some = models["mlp"], NEW[:12]
    some.write_csv("rows.csv")
    flags = "--precision 0.95 --reasons 2 --coverage 0.97 --top 2 --embed"
    assert plainnet("predict", saved, "rows.csv", *flags.split(), "--out", "out.parquet").code == 0
    written, decided = pl.read_parquet("out.parquet"), model.decide(some, precision=0.95, reasons=2)
    assert_frame_equal(written.select(decided.columns), decided, rel_tol=1e-3)
    sets = [json.loads(cell) for cell in written["set"]]
    assert list(map(sorted, sets)) == [CLASSES[marks].tolist() for marks in model.predict_set(some, 0.97)]
    assert written["top_1"].to_list() == model.predict(some).tolist()
    np.testing.assert_allclose(written["top_2_probability"], np.sort(model.predict_proba(some))[:, 1], 1e-3)
    np.testing.assert_allclose(written.select("^embedding_.*$"), model.embed(some), atol=1e-4)
    assert written.select("^probability_.*$").width == 0

    client = TestClient(create_app(saved))
    body = {
        "rows": some.to_dicts(),
        "precision": 0.95,
        "reasons": 2,
        "coverage": 0.97,
        "top": 2,
        "embed": True,
    }
    answers, api = (
        client.post("/predict", json=body).json()["predictions"],
        client.get("/openapi.json").json(),
    )
    assert [answer["set"] for answer in answers] == sets
    served = pl.DataFrame(answers).drop("set")
    assert_frame_equal(served, written.drop("set"), check_dtypes=False, rel_tol=1e-3, abs_tol=1e-4)
    request = api["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    Draft202012Validator(request | {"components": api["components"]}).validate(body)
    Draft202012Validator({"items": api["components"]["schemas"]["Prediction"]}).validate(answers)
    assert "interval" not in client.get("/model").json()["options"]


def test_they_take_costs_in_their_own_forms(models, saved, plainnet):  # noqa: F811
    some, client = NEW[:40], TestClient(create_app(saved))
    some.write_csv("rows.csv")
    expected = models["mlp"].decide(some, costs={("a:b", "=keep"): 30})["prediction"].to_list()
    printed = pl.read_csv(plainnet("predict", saved, "rows.csv", "--cost", "a:b:=keep=30").out.encode())
    assert printed["prediction"].to_list() == [label.replace("=", "'=") for label in expected]
    cost = {"true": "a:b", "predicted": "=keep", "cost": 30}
    answers = client.post("/predict", json={"rows": some.to_dicts(), "costs": [cost]}).json()["predictions"]
    assert [answer["prediction"] for answer in answers] == expected

    for flags in (["--cost", "sell=3"], ["--cost", "sell:buy=3"], ["--top", 0], ["--coverage", 1]):
        refusal = plainnet("predict", saved, "rows.csv", *flags)
        assert refusal.code and flags[0] in refusal.err
    for options in ({"costs": [cost, cost]}, {"reasons": 1}, {"top": 0}, {"precision": 2}):
        assert client.post("/predict", json={"rows": some.to_dicts()} | options).status_code == 422


def test_a_small_job_imports_no_scikit_learn_or_numba(saved):
    program = (
        "import sys, plainnet\n"
        "model, row = plainnet.Predictor(sys.argv[1]), dict(x=1, z=1, twin=1, side='north')\n"
        "model.decide(row, precision=0.9, reasons=2), model.predict_set(row), model.embed(row)\n"
        "print(sorted({'sklearn', 'numba'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", program, saved], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"

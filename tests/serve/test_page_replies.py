"""What the server's page is told: its examples, its remarks on each field, and its answer in words."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from page_serving import TOWNS, buyers  # noqa: F401
from PIL import Image
from starlette.testclient import TestClient

from plainnet import LinearRegression, LogisticRegression, MLPRegressor, SoftmaxRegression, load
from plainnet.columns.cell_readers import number_in
from plainnet.columns.schema import Column
from plainnet.serve import create_app
from plainnet.serve.examples import as_typed
from plainnet.support.errors import InputError

SAVED = Path(__file__).parents[1] / "storage" / "saved"
ROW = {"area": "120", "rent": "12,5", "town": "town 3", "sold": "20/03/2024"}


@pytest.fixture(scope="module")
def client(buyers):  # noqa: F811
    return TestClient(create_app(buyers[1]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def serve(tmp_path):
    def served(model, **options):
        model.save(tmp_path / "m")
        return TestClient(create_app(tmp_path / "m", **options))

    return served


def ask(client, typed, **files):
    encoded = {name: base64.b64encode(contents).decode() for name, contents in files.items()}
    return client.post("/try", json={"typed": typed, "files": encoded}).raise_for_status().json()


def remarks(reply, kind):
    return {each["field"]: each["message"] for each in reply[kind]}


def figures(chart):
    return {bar["label"]: float(bar["text"].replace(",", "")) for bar in chart["bars"]}


def png(colour, size=(8, 8)):
    Image.new("L", size, colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_a_category_offers_all_but_its_rare_levels_and_starts_at_the_commonest(client):
    town = client.get("/model").json()["columns"][2]
    assert (set(town["levels"]), town["example"]) == (set(TOWNS), "town 7")


def test_no_example_is_an_id_or_a_rare_level(serve, rng):
    ids = np.arange(900) % 30
    table = pl.DataFrame(
        {
            "customer": [f"C{each}" for each in ids],
            "account_id": 7000 + ids,
            "street_corner": [f"corner {each % 180}" for each in range(900)],
            "student": rng.choice(["yes", "no"], 900, p=[0.2, 0.8]),
        }
    )
    types = dict.fromkeys(table.columns, "category") | {"account_id": "number"}
    client = serve(LinearRegression(alpha=1, column_types=types).fit(table, rng.normal(size=900)))
    columns = client.get("/model").json()["columns"]
    assert [column["typed_example"] for column in columns] == ["", "", "", "no"]
    assert [len(column.get("levels", ())) for column in columns] == [0, 0, 180, 2]
    assert not re.search(r'"C\d|corner \d|70[0-2]\d', client.get("/openapi.json").text)


@pytest.mark.parametrize("example", [0.0, 17.0, 1250.0, 4000000.0, 1.125, 0.0003125])
@pytest.mark.parametrize(
    "notation",
    [{}, {"decimal": ","}, {"unit": "%", "shares": True}, {"unit": "k", "decimal": ","}, {"unit": "m:ss"}],
    ids=str,
)
def test_an_example_is_written_as_its_column_reads(example, notation):
    column = Column("x", "number", **notation)
    expected = round(example) if column.unit == "m:ss" else example
    assert number_in(as_typed(example, column), column) == pytest.approx(expected)


def test_every_bad_field_is_named_in_order_and_in_the_forms_words(client):
    reply = ask(client, {"area": "inf", "rent": "$5", "town": "x" * 3_000_000, "sold": "31/31/2024"})
    problems = remarks(reply, "problems")
    assert list(problems) == list(ROW) and not reply["answers"]
    assert all(f"“{name}”" in message for name, message in problems.items())
    assert not re.search(r"--|\w=|byte|null|Row \d|Column", " ".join(problems.values()))


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [
        ("area", " ", "is empty, as it never was in training"),
        ("area", "N/A", "counts as empty"),
        ("area", "260", "where training had about"),
        ("area", "-1", "where training had about"),
        ("rent", "1.500", "“1.500” is read as 1500"),
        ("town", "Atlantis", "training did not have"),
        ("sold", "20/03/2042", "to 2024-03-2"),
    ],
)
def test_a_doubtful_field_is_named_beside_the_answer(client, field, text, words):
    reply = ask(client, ROW | {field: text})
    assert list(remarks(reply, "notes")) == [field] and words in str(reply["notes"]) and reply["answers"]


def test_the_threshold_explains_an_answer_that_is_the_less_likely_and_decide_is_shown(client, buyers):  # noqa: F811
    reply, model = ask(client, ROW | {"town": " town 3"}), buyers[0]
    chance, decided = model.predict_proba(ROW)[0, 1], model.decide(ROW, reasons=1).row(0, named=True)
    assert 0.2 < chance < 0.5 and (reply["answers"], reply["notes"]) == (["Yes"], [])
    threshold, confidence, unfamiliar, reasons = reply["sentences"]
    assert f"“Yes” is {chance:.1%}, which reaches the model's threshold of 20.0%" in threshold
    assert f"{decided['confidence']:.1%}" in confidence and f"{decided['unfamiliar']:.2g}" in unfamiliar
    assert decided["reason_1"] in reasons
    assert [(bar["label"], bar["whisker"]) for bar in reply["charts"][0]["bars"]] == [
        ("Yes", [20, 0]),
        ("No", None),
    ]


@pytest.mark.parametrize(("area", "answer", "sign"), [("190", "Yes", 1), ("35", "No", -1)])
def test_the_bars_speak_for_the_answer_that_is_given(client, buyers, area, answer, sign):  # noqa: F811
    chart = ask(client, row := ROW | {"area": area})["charts"][1]
    expected = {name: sign * value for name, value in buyers[0].explain(row).row(0, named=True).items()}
    assert f"“{answer}”" in chart["note"] and figures(chart)["area"] > 0
    assert dict.fromkeys(ROW, 0) | figures(chart) == pytest.approx(
        {name: expected[name] for name in ROW}, abs=0.006
    )


def test_each_target_has_its_own_charts_with_the_words_first(serve, rng):
    size, moods = rng.normal(size=200), rng.choice(["fine", "dull"], 200)
    table = pl.DataFrame({"size": size, "note": [f"a {mood} flat" for mood in moods]})
    targets = (np.column_stack([size, moods == "fine"]) + rng.normal(0, 0.4, (200, 2))) * [1e4, 1]
    model = LinearRegression(alpha=0.1, column_types={"note": "text"})
    client = serve(model.fit(table, targets))
    reply = ask(client, row := {"size": "1.5", "note": "a fine flat"})
    rent, stars = model.predict(row)[0]
    assert reply["answers"] == [f"y0: {rent:,.0f}", f"y1: {stars:.4g}"]
    assert [chart["title"] for chart in reply["charts"]] == [
        f"{what} “{name}”"
        for name in ("y0", "y1")
        for what in ("The words in “note” that moved", "What moved")
    ]
    assert [next(iter(figures(chart))) for chart in reply["charts"][1:]] == ["size", "fine", "note"]
    long = ask(client, row | {"note": "fine " * 30_000})
    assert long["answers"] and not long["charts"] and "too much to explain" in str(long["notes"])


def test_quantiles_and_an_exposure(serve, rng):
    table = pl.DataFrame({"age": rng.uniform(20, 70, 200), "years": rng.uniform(0.2, 1, 200)})
    claims, row = rng.poisson(table["years"] * table["age"]), {"age": "40", "years": "0.5"}
    model = MLPRegressor(quantiles=[0.1, 0.9], epochs=3, members=1, effort="quick").fit(table, claims)
    sentences, (low, high) = " ".join(ask(serve(model), row)["sentences"]), model.predict_quantiles(row)[0]
    assert f"For 10% of rows like this, it is at most {low:.4g}" in sentences and f"{high:.4g}" in sentences
    client = serve(LinearRegression(loss="poisson", exposure="years").fit(table, claims))
    assert list(remarks(ask(client, {"age": "old", "years": ""}), "problems")) == ["age", "years"]


def test_pictures_and_class_names(serve, rng):
    images = (
        rng.integers(0, 60, (90, 8, 8), np.uint8) + (90 * (np.arange(90) % 3)).astype(np.uint8)[:, None, None]
    )
    model = SoftmaxRegression().fit(images, np.arange(90) % 3)
    client = serve(model, class_names=["dark", "grey", "light"])
    reply = ask(client, {}, image=png(220))
    assert reply["answers"] == ["light"] == [reply["charts"][0]["bars"][0]["label"]]
    assert "Choose a picture" in remarks(ask(client, {}), "problems")["image"]
    for damaged in (b"", b"words", png(9, (500, 500))[:150]):
        assert "cannot be read as a picture" in remarks(ask(client, {}, image=damaged), "problems")["image"]
    with pytest.raises(InputError, match="3 classes"):
        serve(model, class_names=["too", "few"])


def test_tags_are_listed_with_a_chart_each(serve, rng):
    table = pl.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300)})
    tags = [["warm"] * (a + noise > 0) + ["wet"] * (b - noise > 0) for (a, b), noise in
            zip(table.rows(), rng.normal(size=300).tolist(), strict=True)]  # fmt: skip
    client = serve(LogisticRegression().fit(table, tags))
    reply = ask(client, {"a": "2", "b": "1"})
    assert reply["answers"] == ["warm, wet"]
    assert [next(iter(figures(chart))) for chart in reply["charts"][1:]] == ["a", "b"]
    assert ask(client, {"a": "-2", "b": "-2"})["answers"] == ["None of the labels"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("1/table-*.plainnet")), ids=lambda path: path.stem)
def test_a_model_of_the_first_release_answers_its_own_examples(path):
    client = TestClient(create_app(path))
    typed = {column["name"]: column["typed_example"] for column in client.get("/model").json()["columns"]}
    (answer,), expected = ask(client, typed)["answers"], load(path).predict(typed)[0]
    assert answer == str(expected) or float(answer.replace(",", "")) == pytest.approx(expected, rel=1e-3)


def test_a_number_that_names_no_known_series_is_named_as_a_new_level_is(serve, rng):
    weeks = np.datetime64("2024-01-01") + 7 * np.repeat(np.arange(60), 4)
    shops = np.tile([1, 2, 4, 5], 60)
    table = pl.DataFrame({"shop": shops, "week": weeks, "sales": 100 * shops + rng.normal(size=240)})
    client = serve(MLPRegressor(time_by="week", effort="quick", random_state=0).fit(table, "sales"))
    for shop, is_new in ((2, False), (3, True), (2.5, True)):
        row = {"shop": shop, "week": "2025-02-24"}
        notes = remarks(ask(client, {name: str(cell) for name, cell in row.items()}), "notes")
        assert notes == ({"shop": f"“shop” is “{shop}”, which training did not have."} if is_new else {})
        warnings = client.post("/predict", json={"rows": [row]}).json().get("warnings", [])
        assert warnings == [f"Column 'shop' has '{shop}', which training did not have."] * is_new


@pytest.mark.parametrize(("x", "words"), [("-30", "under 0.1%"), ("30", "over 99.9%")])
def test_a_probability_beside_a_threshold_is_never_rounded_to_a_certainty(serve, rng, x, words):
    X = pl.DataFrame({"x": rng.normal(size=300)})
    client = serve(LogisticRegression(threshold=0.2).fit(X, X["x"] + rng.normal(size=300) > 0))
    assert f"is {words}, which" in ask(client, {"x": x})["sentences"][0]

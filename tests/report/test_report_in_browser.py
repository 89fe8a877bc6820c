"""Pages as Chromium shows them."""

import shlex

import numpy as np
import polars as pl
import pytest
from report_pages import cells, faults_of_layout, panel, run, titles, value
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor
from plainnet.support.errors import InputError

QUICK = {"hidden_layer_sizes": (16,), "epochs": 3, "members": 1, "random_state": 0}
SCRIPT, FORMULA = "<script>alert(1)</script>", "$x^2$"
IMAGE, TEMPLATE = '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} &amp;"
LONG = [
    "Mức độ hài lòng của sinh viên về cơ sở vật chất của nhà trường",
    "顾客对售后服务和物流配送速度的总体满意程度" * 2,
]


def test_a_regression_with_80_columns_and_awkward_names(report):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({f"filler {index}": rng.normal(size=600) for index in range(76)}).with_columns(
        pl.Series(SCRIPT, rng.normal(size=600)),
        pl.Series(FORMULA, rng.choice([IMAGE, TEMPLATE, "a\u202eb\x1b"], 600)),
        pl.Series(LONG[0], np.datetime64("2020-01-01") + np.arange(600).astype("timedelta64[D]")),
        pl.Series(LONG[1], rng.normal(size=600)),
    )
    y = (8 * X[SCRIPT] + 9 * (X[FORMULA] == IMAGE).cast(int) + 3 * X[LONG[1]] + np.arange(600) / 60).alias(
        IMAGE
    )
    model = LinearRegression(alpha=0.1).fit(X, y)
    page = report(model, X, y)

    assert page.title() == f"Predicting “{IMAGE}”"
    assert f"relies most on “{SCRIPT}”, “{FORMULA}” and" in page.inner_text("header")
    assert {f"Effect of {name}" for name in (SCRIPT, FORMULA, *LONG)} <= titles(page)
    assert {"Predicted against actual", "Residuals", "Worst rows", "Coefficients"} <= titles(page)
    levels = panel(page, f"Effect of {FORMULA}").locator(".label").all_inner_texts()
    assert set(levels) == {IMAGE, TEMPLATE, "a\\u202eb\\x1b"}
    worst = np.abs(model.predict(X) - y.to_numpy()).argmax()
    first = cells(page, "Worst rows")[0]
    assert (int(first["row"]), value(first["actual"])) == (worst, pytest.approx(y[int(worst)], 1e-3))

    importance = panel(page, "Importance of each column")
    assert importance.locator(".label:visible").count() == 15
    importance.get_by_label("Show all 80").check()
    assert importance.locator(".label:visible").count() == 80


def test_text_with_77_classes(report):
    rng = np.random.default_rng(0)
    classes = np.array([SCRIPT, FORMULA, *LONG, *(f"why_was_my_transfer_declined_{k}" for k in range(73))])
    kinds = np.tile(np.arange(77), 6)
    texts = [f"please help with {'xyzw'[k % 4]}{k} {rng.choice(['now', 'today'])}" for k in kinds]
    y = classes[np.where(rng.random(len(kinds)) < 0.1, kinds[::-1], kinds)]
    page = report(MLPClassifier(**QUICK | {"epochs": 20}).fit(texts, y), texts, y)

    assert {"Confusion matrix", "Commonest mistakes", "ROC curve", "Calibration", "Worst rows"} <= titles(
        page
    )
    assert panel(page, "Scores by class").locator("tbody tr").count() == 77
    words = panel(page, "Words that weigh most")
    words.get_by_label("Show all 77").check()
    assert set(words.locator("dt").all_inner_texts()) == set(classes)
    assert "x0" in words.locator("div", has=page.get_by_text(SCRIPT)).locator("dd").inner_text()


def test_images(report):
    digits = load_digits()
    images, y = (digits.images * 15).astype(np.uint8), digits.target
    model = MLPClassifier(**QUICK).fit(images[:1200], y[:1200])
    page = report(model, images[1200:], y[1200:])

    assert f"class right in {model.score(images[1200:], y[1200:]):.1%} of rows" in page.inner_text("header")
    assert panel(page, "Misclassified images").locator("img").count() == 30
    assert panel(page, "First-layer weights").locator("img").count() == 16
    counts = np.zeros((10, 10), int)
    np.add.at(counts, (y[1200:], model.predict(images[1200:])), 1)
    assert page.locator(".matrix td").all_inner_texts() == [str(count) for count in counts.ravel()]
    assert faults_of_layout(page) == []


def test_unusual_models(report):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    marks = (X > 0).astype(int)
    deep = MLPRegressor(**QUICK | {"hidden_layer_sizes": (4,) * 9}).fit(X, X)
    assert "Residuals: y1" in titles(report(deep, X, X))
    page = report(LogisticRegression().fit(csr_array(X), marks), csr_array(X), marks)
    assert "every label right" in page.inner_text("header")
    page = report(MLPClassifier(**QUICK).fit(X, marks[:, 0]), X[:1], marks[:1, 0])
    assert "Few rows" in page.inner_text(".diagnoses")
    page = report(LinearRegression().fit(X[:, :1], np.ones(60)), X[:, :1], np.ones(60))
    assert "No better than a constant guess" in page.inner_text(".diagnoses")


@pytest.fixture
def churn(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.normal(size=400)
    left = np.where(calls + rng.normal(size=400) > 1.8, LONG[0], "stayed")
    pl.DataFrame({"calls": calls, "plan": rng.choice(["a", "b"], 400), "left": left}).write_csv(
        path := tmp_path / "my churn.csv"
    )
    return path


def test_fit_and_evaluate(view, churn, tmp_path):
    model, path = tmp_path / "m.plainnet", tmp_path / "fit.html"
    command = ["fit", churn, "--target", "left", "--epochs", 3, "--refit", "--out", model, "--report", path]
    assert run(*command) == 0
    page = view(path)
    assert "trained on 320 rows, and is scored on 80 rows that it never saw" in page.inner_text("header")
    assert "Imbalance" in page.inner_text(".diagnoses")
    assert "--positive" in page.inner_text(".diagnoses")  # the labels do not settle the positive class
    assert shlex.split(page.locator("pre").last.inner_text()) == ["plainnet", *map(str, command)]
    assert {"Loss by epoch", "Precision and recall", "Settings", "Versions"} <= titles(page)

    assert run("evaluate", model, churn, "--report", path) == 0
    assert "cross-validated on the scored rows" in view(path).inner_text("main")


def test_compare_and_reproduce(view, churn, tmp_path):
    path = tmp_path / "page.html"
    assert run("compare", churn, "--target", "left", "--models", "baseline,linear", "--report", path) == 0
    assert "linear came first" in view(path).inner_text("header")
    assert run("reproduce", "linear", "--out", tmp_path, "--report", path) == 0
    page = view(path)
    assert "Published beside measured" in titles(page)
    pictures = page.locator("figure", has=page.locator("svg"))
    assert pictures.count() >= len(list(tmp_path.glob("*.png"))) > 0
    assert all(len(note) > 40 for note in pictures.locator(".note").all_inner_texts())
    page.set_viewport_size({"width": 390, "height": 800})
    shrinking = "all => all.map(svg => svg.getBoundingClientRect().width / svg.viewBox.baseVal.width)"
    assert min(page.locator("svg").evaluate_all(shrinking)) > 1  # a point of lettering is a pixel or more


def test_a_report_replaces_no_input_and_no_model(churn, tmp_path, capsys):
    before, model = churn.read_bytes(), tmp_path / "m.plainnet"
    assert run("fit", churn, "--target", "left", "--report", churn) == 2
    assert run("fit", churn, "--target", "left", "--out", model, "--report", model) == 2
    assert "name the same file" in capsys.readouterr().err
    assert churn.read_bytes() == before and not model.exists()
    with pytest.raises(InputError, match="does not exist"):
        LinearRegression().fit([[0], [1]], [0, 1]).report([[0]], [0], tmp_path / "absent" / "report.html")


def test_predict_explains(churn, tmp_path):
    model, out = tmp_path / "m.plainnet", tmp_path / "out.csv"
    assert run("fit", churn, "--target", "left", "--model", "linear", "--out", model) == 0
    assert run("predict", model, churn, "--keep", "calls", "--explain", "--out", out) == 0
    table = pl.read_csv(out)
    assert table.columns[-3:] == ["contribution_calls", "contribution_plan", "baseline"]
    log_odds = table.select(table.columns[-3:]).sum_horizontal().to_numpy()
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), table["probability_stayed"], atol=1e-9)

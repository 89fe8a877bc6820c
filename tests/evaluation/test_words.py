"""The words behind a prediction."""

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import LinearRegression, MLPClassifier, MLPRegressor
from plainnet.evaluation.words import MOST_PIECES
from plainnet.support.errors import InputError

RNG = np.random.default_rng(0)
VALUES = {"fine": 2.0, "dull": -3.0, "the": 0.0, "film": 0.0, "好": 1.0}
TEXTS = [" ".join(RNG.choice(list(VALUES), RNG.integers(1, 6))) for _ in range(300)]
Y = np.array([sum(map(VALUES.get, text.split())) for text in TEXTS])


def test_a_linear_model_of_counts_gives_each_word_its_coefficient():
    model = LinearRegression(text_encoding="counts", alpha=1e-9).fit(TEXTS, np.column_stack([Y, -2 * Y]))
    found = model.explain(["The film: fine!", None, "好好dull", " "], words=True)
    assert found.select("row", "word").rows() == [
        *((0, word) for word in ("The", "film:", "fine!")),
        *((2, word) for word in ("好", "好", "dull")),
    ]
    expected = np.array([0, 0, 2, 1, 1, -3])
    np.testing.assert_allclose(found[:, 3:], np.column_stack([expected, -2 * expected]), atol=1e-5)
    long = model.explain(["fine " * 1000], words=True)
    assert (len(long), long[:, 3].sum()) == (MOST_PIECES, pytest.approx(2000))
    assert model.explain([None], words=True).is_empty()


def test_among_classes_a_word_moves_the_winner_against_the_runner_up():
    model = MLPClassifier(random_state=0).fit(TEXTS, np.sign(Y))
    logs = model.predict_log_proba(["the dull film", "dull film", "the film", "the dull"])
    runner_up, winner = np.argsort(logs[0])[-2:]
    odds = logs[:, winner] - logs[:, runner_up]
    found = model.explain(["the dull film"], words=True)
    np.testing.assert_allclose(found["contribution"], odds[0] - odds[1:], atol=1e-4)
    assert found.sort("contribution")["word"][-1] == "dull"


@pytest.mark.parametrize("repeated", ["dull dull", "Dull, dull, DULL!", "dull " * 60])
def test_a_words_repeats_do_not_hide_it(repeated):
    model = MLPClassifier(random_state=0).fit(TEXTS, Y < 0)
    said, empty = np.diff(model.predict_log_proba([repeated, None]))[:, 0]
    found = model.explain([repeated], words=True)["contribution"]
    assert found.sum() == pytest.approx(said - empty, rel=0.2) and found.min() > 0
    assert "dull" in model.decide([repeated], reasons=1)["reason_1"][0].lower()


def test_predict_writes_the_strongest_words_as_text(plainnet):  # noqa: F811
    X = pl.DataFrame({"note": TEXTS, "size": RNG.random(300)})
    MLPRegressor(column_types={"note": "text"}, random_state=0).fit(X, Y).save("m")
    pl.DataFrame({"note": ["the film dull fine Dull.", "=dull", None], "size": 0.5}).write_csv("new.csv")
    found = pl.read_csv(plainnet("predict", "m", "new.csv", "--explain").out.encode())
    first, formula, empty = found["words_note"]
    assert [each[:7] for each in first.split(", ")[:2]] == ["dull (-", "fine (+"]
    assert "Dull" not in first
    assert formula.startswith("'=dull (") and not empty


def test_a_model_without_text_has_no_words():
    with pytest.raises(InputError, match="reads no text"):
        LinearRegression().fit(RNG.random((9, 2)), Y[:9]).explain([[0, 1]], words=True)

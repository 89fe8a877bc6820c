"""Tags in any usual form give the same model, and a model scores any form."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import LinearRegression, LogisticRegression, Predictor, compare, scan_table
from plainnet.datasets import survey
from plainnet.datasets.tags import find_tags
from plainnet.datasets.written_lists import read_list
from plainnet.support.errors import InputError, PlainnetWarning

VALUES = np.random.default_rng(0).random((120, 3))
X = pl.DataFrame(VALUES, schema=["a", "b", "c"])


def tagged(names):
    return [[name for name, value in zip(names, row, strict=True) if value > 0.5] for row in VALUES]


WORDS, NUMBERS = tagged(["cv", "deep nets", "ml"]), tagged([3, 7, 10])


def as_r_writes(tags):
    if len(tags) == 1:
        return str(tags[0])
    return f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)"


SPELLINGS = {
    "pandas": str,
    "json": json.dumps,
    "set": lambda tags: str(set(tags)),
    "tuple": lambda tags: str(tuple(tags)),
    "numpy": lambda tags: str(np.array(tags)),
    "numpy scalars": lambda tags: str(list(np.array(tags))),
    "postgres": lambda tags: "{" + ",".join(f'"{t}"' if " " in str(t) else str(t) for t in tags) + "}",
    "spark": lambda tags: "[" + ", ".join(map(str, tags)) + "]",
    "r": as_r_writes,
}
COLUMNS = {
    "list": list,
    "sets": lambda lists: list(map(set, lists)),
    "arrays": lambda lists: list(map(np.array, lists)),
    "polars": pl.Series,
    "pandas": pd.Series,
    "arrow": pa.array,
    "frame": lambda lists: pl.DataFrame({"tags": lists}),
}


def assert_same_model(model, lists):
    clean = LogisticRegression().fit(X, lists)
    assert model.classes_.tolist() == clean.classes_.tolist() == sorted({tag for row in lists for tag in row})
    np.testing.assert_allclose(model.predict_proba(X), clean.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("lists", [WORDS, NUMBERS], ids=["words", "numbers"])
class TestEveryForm:
    @pytest.mark.parametrize("spelling", SPELLINGS)
    def test_lists_saved_as_text(self, lists, spelling):
        cells = list(map(SPELLINGS[spelling], lists))
        model = LogisticRegression().fit(X.with_columns(tags=pl.Series(cells)), "tags")
        assert_same_model(model, lists)
        with_separator = LogisticRegression().fit(X, cells, tag_separator=",")
        assert sorted(map(str, with_separator.classes_)) == sorted(map(str, model.classes_))
        assert with_separator.score(X, lists) == model.score(X, cells) == model.score(X, lists) > 0.8

    @pytest.mark.parametrize("column", COLUMNS)
    def test_real_lists(self, lists, column):
        assert_same_model(LogisticRegression().fit(X, COLUMNS[column](lists)), lists)

    def test_a_named_column_of_any_frame(self, lists):
        frame = X.with_columns(tags=pl.Series(lists))
        arrow_backed = frame.to_pandas(use_pyarrow_extension_array=True)
        for rows in (frame, frame.to_pandas(), arrow_backed, frame.to_arrow(), frame.to_dicts()):
            assert_same_model(LogisticRegression().fit(rows, "tags"), lists)

    @pytest.mark.parametrize("separator", [",", "; ", "|"])
    def test_a_model_scores_another_separator(self, lists, separator):
        cells = [separator.join(map(str, tags)) for tags in lists]
        semicolons = [";".join(map(str, tags)) for tags in lists]
        for model in (
            LogisticRegression().fit(X, lists),
            LogisticRegression().fit(X, semicolons, tag_separator=";"),
        ):
            assert model.score(X, cells) == model.score(X, lists) > 0.8

    def test_files_loaded_and_streamed(self, lists, plainnet):  # noqa: F811
        frame = X.with_columns(tags=pl.Series(lists))
        frame.write_parquet("d.parquet")
        frame.write_ndjson("d.jsonl")
        X.with_columns(tags=pl.Series(map(str, lists))).write_csv("d.csv")
        sources = [["d.parquet"], ["d.jsonl"], ["d.csv"], ["d.parquet", "--stream"], ["d.csv", "--stream"]]
        expected = LogisticRegression().fit(X, lists).predict_proba(X)
        for source in sources:
            plainnet("fit", *source, "--target", "tags", "--model", "linear", "--test", "d.csv", "--out", "m")
            np.testing.assert_allclose(Predictor("m").predict_proba(X), expected, atol=1e-4)
        scores = [plainnet("evaluate", "m", *source, "--json").json["metrics"] for source in sources]
        assert len({score["accuracy"] for score in scores}) == 1
        said = pl.read_csv(
            plainnet("predict", "m", "d.parquet", "--keep", "tags").out.encode(), infer_schema=False
        )
        assert list(map(json.loads, said["tags"])) == lists
        assert said["prediction"].fill_null("").to_list() == [
            ",".join(map(str, tags)) for tags in Predictor("m").predict(X)
        ]
        assert "take one target" in plainnet("compare", "d.parquet", "--target", "tags").err


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("""["it's", 'a, b', 'say "x"']""", ["it's", "a, b", 'say "x"']),
        (r'["caf\u00e9", "a\/b", "\ud83d\ude00", null]', ["café", "a/b", "😀"]),
        (r'{NA,"a \"b\"",NULL,kid' + "'s}", ["NA", 'a "b"', "kid's"]),
        ("['a' 'b'\n 'c']", ["a", "b", "c"]),
        ("[ 3.  7. 10.]", [3, 7, 10]),
        ("c(3L, 7L)", [3, 7]),
        ("{007,3 wheels}", ["007", "3 wheels"]),
        ("frozenset({'a'})", ["a"]),
        ("(0, 10]", None),
        ("[a];[b]", None),
    ],
)
def test_written_lists(cell, items):
    assert read_list(cell) == items


@pytest.mark.parametrize(
    "y",
    [
        ["[0,10]", "(10,20]", "(20,30]"],
        ["[deleted]", "(none)", "[10-20]"],
        ["[0, 1]", "[1, 0]"],
        [["a"], ["b"]],
        [[3], [7]],
        [[0, 1], [1, 1]],
        np.eye(3),
        pl.Series([[0, 1], [1, 1]]),
    ],
    ids=str,
)
def test_classes_and_matrices_are_no_tags(y):
    assert find_tags(y) is None


def test_a_column_of_lists_of_0_and_1_is_a_matrix():
    marks = (VALUES > 0.5).astype(int)
    model = LogisticRegression().fit(X.with_columns(y=pl.Series(marks.tolist())), "y")
    np.testing.assert_array_equal(model.predict(X), LogisticRegression().fit(X, marks).predict(X))
    of_tags = LogisticRegression().fit(X, WORDS)
    assert of_tags.score(X, marks.tolist()) == of_tags.score(X, WORDS)


def test_a_separator_inside_brackets():
    assert find_tags(["[a;b]", "[a]", ""], ";") == [["a", "b"], ["a"], []]


def test_brackets_in_a_separated_tag_are_kept():
    assert find_tags(["[wip]", "[wip];bug", "", "[a;b]c"], ";") == [
        ["[wip]"],
        ["[wip]", "bug"],
        [],
        ["[a", "b]c"],
    ]


def test_whole_numbers_are_predicted_as_numbers(tmp_path):
    LogisticRegression().fit(X, NUMBERS).save(tmp_path / "m")
    assert Predictor(tmp_path / "m").predict({"a": 1, "b": 0, "c": 1})[0] == [3, 10]


def test_a_missing_list_is_a_row_of_unknown_tags(plainnet):  # noqa: F811
    X.with_columns(tags=pl.Series([None] * 20 + WORDS[20:])).write_parquet("d.parquet")
    assert "Skipped 20 rows" in plainnet("fit", "d.parquet", "--target", "tags", "--model", "linear").err
    model = LogisticRegression().fit(scan_table("d.parquet", chunk_rows=7), "tags")
    known = LogisticRegression().fit(X[20:], WORDS[20:])
    np.testing.assert_allclose(model.predict_proba(X), known.predict_proba(X), atol=1e-4)


def test_a_tag_with_a_comma_is_written_as_json(plainnet):  # noqa: F811
    LogisticRegression().fit(X, tagged(["a, b", "c", "d"])).save("m")
    pl.DataFrame({"a": [1], "b": [1], "c": [0]}).write_csv("d.csv")
    assert pl.read_csv(plainnet("predict", "m", "d.csv").out.encode())["prediction"][0] == '["a, b", "c"]'


@pytest.mark.parametrize(
    "write", [pl.Series, lambda lists: pl.Series(map(str, lists))], ids=["real", "written"]
)
def test_a_stream_learns_a_tag_that_its_sample_lacks(tmp_path, monkeypatch, write):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 20)
    monkeypatch.setattr(survey, "_MOST_CLASSES", 8)  # fewer than the mixtures of tags
    lists = [*WORDS[:-3], ["rare"], ["ml", "rarer"], ["rarest"]]
    X.with_columns(tags=write(lists)).write_parquet(tmp_path / "d.parquet")
    model = LogisticRegression().fit(scan_table(tmp_path / "d.parquet", chunk_rows=7), "tags")
    assert model.classes_.tolist() == ["cv", "deep nets", "ml", "rare", "rarer", "rarest"]


def test_what_cannot_be_tags_is_refused_with_the_cause():
    cells, model = list(map(str, WORDS)), LogisticRegression().fit(X, WORDS)
    with pytest.raises(InputError, match="is damaged"):
        LogisticRegression().fit(X, ["['cv', 'm", *cells[1:]])
    with pytest.raises(InputError, match="is damaged"):
        LogisticRegression().fit(X, ["{cv,m", *map(SPELLINGS["postgres"], WORDS[1:])])
    with pytest.raises(InputError, match="must be a string or a whole number"):
        LogisticRegression().fit(X, [[{"name": "cv"}], *WORDS[1:]])
    with pytest.raises(InputError, match="Those are tags, for a classifier"):
        LinearRegression().fit(X, NUMBERS)
    with pytest.raises(InputError, match="take one target"):
        compare(X, WORDS)
    with pytest.raises(InputError, match="tag_separator"):
        model.score(X, ["cv/ml"] * len(X))
    with pytest.warns(PlainnetWarning, match="no tag 'new'"):
        model.score(X, ["['new']", *cells[1:]])


@pytest.mark.parametrize("tags", [["101", "200", "303"], ["1", "20", "3"]])
def test_tags_that_read_table_takes_for_a_number(read, tags):
    cells = [f"{tags[row % 3]},{tags[(row + 1) % 3]}" for row in range(30)]
    with warnings.catch_warnings(action="ignore"):
        table = read("x;t\n" + "".join(f"{row % 3};{cell}\n" for row, cell in enumerate(cells)))
    model = LogisticRegression().fit(table, "t", tag_separator=",")
    assert sorted(map(str, model.classes_)) == sorted(tags)

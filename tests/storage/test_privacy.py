"""What a saved, exported or served model gives away of its training rows."""

import datetime
import string
from dataclasses import replace

import numpy as np
import onnxruntime
import polars as pl
import pyreadstat
import pytest
from safetensors.numpy import load_file
from sklearn.utils import murmurhash3_32
from starlette.testclient import TestClient

import plainnet
from plainnet.columns.categories import count_levels
from plainnet.columns.inputs import conform_table
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.folds import AllRows
from plainnet.encoders.base import Encodings
from plainnet.encoders.categories import fit_levels, with_rare_hashed
from plainnet.encoders.codes import CodeEncoder
from plainnet.encoders.murmur import murmur
from plainnet.encoders.numbers import NumberEncoder
from plainnet.encoders.series.table import SeriesTable
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.encoders.text import fit_text
from plainnet.export.onnx.text import terms_of
from plainnet.model.target import RegressionTarget
from plainnet.serve import create_app
from plainnet.training.features import Features, Preparation
from plainnet.training.task import Task

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

ROWS = 240
SMALL = {"hidden_layer_sizes": (8,), "epochs": 2, "members": 2, "n_jobs": 1, "random_state": 0}
TYPES = {"person": "category", "city": "category", "note": "text", "unused": "ignored"}
MODELS = {
    "mlp": lambda **more: plainnet.MLPRegressor(**SMALL, **more),
    "blend": lambda **more: plainnet.BlendRegressor(effort="quick", n_jobs=1, random_state=0, **more),
    "linear": lambda **more: plainnet.LinearRegression(alpha=1, **more),
}


def secret(rng):
    return "".join(rng.choice(list(string.ascii_lowercase + string.digits), 14))


def planted(seed):
    """A table with a secret in one cell of each type of column; the secrets; and a number of one row."""
    rng = np.random.default_rng(seed)
    words = ["late", "parcel", "never", "came", "thanks", "quick"]
    columns = {
        "person": [f"person {number}" for number in rng.integers(90, size=ROWS)],
        "city": rng.choice(["Oslo", "Rome", "Lima"], ROWS).tolist(),
        "note": [" ".join(rng.choice(words, 9)) for _ in range(ROWS)],
        "size": [f"{value:.2f}" for value in rng.uniform(1, 9, ROWS)],
        "day": [
            str(datetime.date(2024, 1, 1) + datetime.timedelta(int(d))) for d in rng.integers(300, size=ROWS)
        ],
        "member": rng.choice(["true", "false"], ROWS).tolist(),
        "unused": ["x"] * ROWS,
    }
    secrets = {name: secret(rng) for name in columns}
    for name, cells in columns.items():
        row = rng.integers(ROWS // 2) + (ROWS // 2 if name == "person" else 0)  # a later chunk has one too
        cells[row] = f"{cells[row]} {secrets[name]}" if name == "note" else secrets[name]
    return pl.DataFrame(columns | {"pay": rng.normal(50_000, 9_000, ROWS)}), list(secrets.values())


def everything_shown(model, folder):
    """The bytes of the model file, of graphs from it and from the fitted model, and of the server's pages."""
    model.save(saved := folder / "m.plainnet")
    model.to_onnx(folder / "fitted.onnx")
    plainnet.load(saved).to_onnx(folder / "loaded.onnx")
    with TestClient(create_app(saved), base_url="http://127.0.0.1") as client:
        pages = [client.get(route).content for route in ("/", "/model", "/openapi.json", "/metrics")]
    return b"".join([*pages, *(path.read_bytes() for path in (saved, *folder.glob("*.onnx")))])


@pytest.mark.parametrize(
    ("seed", "kind", "way"),
    [
        (seed, *case.split())
        for seed, case in enumerate(
            [
                "mlp loaded",
                "mlp streamed",
                "mlp chunks",
                "blend loaded",
                "linear loaded",
                "linear streamed",
                "linear chunks",
            ]
        )
    ],
)
def test_a_string_of_one_cell_is_in_nothing_saved_exported_or_served(seed, kind, way, tmp_path):
    frame, secrets = planted(seed)
    # With nothing held out, the network that reads the text is sure to be the model.
    more = {"validation_fraction": 0} if kind == "mlp" else {}
    X, y, model = frame.drop("pay"), frame["pay"], MODELS[kind](column_types=TYPES, **more)
    if way == "loaded":
        model.fit(X, y)
    elif way == "streamed":
        frame.write_csv(tmp_path / "rows.csv")
        model.fit(plainnet.scan_table(tmp_path / "rows.csv", chunk_rows=100), "pay")
    else:
        model.partial_fit(X[: ROWS // 2], y[: ROWS // 2]).partial_fit(X[ROWS // 2 :], y[ROWS // 2 :])
    shown = everything_shown(model, tmp_path)

    assert b"Oslo" in shown and b"parcel" in shown
    for hidden in secrets:
        assert hidden.encode() not in shown.lower()
        # Nor can it be put together from the pieces of words.
        assert not any(f"{hidden[at : at + 5]}\\n".encode() in shown for at in range(len(hidden) - 4))
    np.testing.assert_array_equal(plainnet.load(tmp_path / "m.plainnet").predict(X), model.predict(X))


def test_the_hash_is_murmur3():
    rng = np.random.default_rng(0)
    for length in range(20):
        data = rng.bytes(length)
        assert murmur(data, length) == murmurhash3_32(data, length, positive=True)


def hashed_levels(cells):
    counts = count_levels(cells)
    return with_rare_hashed(fit_levels(counts, 1), counts)


def test_every_rare_level_keeps_a_code_of_its_own_without_its_name():
    rng = np.random.default_rng(0)
    rare = [secret(rng) for _ in range(4000)] + ["Ann Lee", "ann lee", "paris", "Straße 5"]
    named = hashed_levels([*rare, "Straße 5", *["Paris"] * 3])
    stored = named.concealed

    assert stored.readable == ("Paris",) and not set(rare) & set(stored.levels)
    assert [named.labels[stored.code(level) - 1] for level in rare] == rare
    assert stored.code("STRASSE  5") == stored.code("Straße 5")
    assert stored.code(f" {rare[0].upper()}") == stored.code(rare[0])
    # Enough strings share a hash that none can be searched back, and few enough to do no harm.
    others = [secret(rng) for _ in range(10_000)]
    assert 10 <= sum(map(stored.knows, others)) <= 60
    assert list(map(stored.code, others)) == list(map(named.code, others))


def test_levels_that_are_added_later_get_hashes_beside_the_earlier_ones():
    rng = np.random.default_rng(0)
    first = [secret(rng) for _ in range(200)]
    stored = hashed_levels(first).concealed
    later = [level for level in (secret(rng) for _ in range(50)) if not stored.knows(level)]
    grown = with_rare_hashed(replace(stored, levels=(*stored.levels, *later)), count_levels(later)).concealed
    assert not grown.readable
    assert list(map(grown.code, first + later)) == [*map(stored.code, first), *range(201, 201 + len(later))]


def test_a_files_value_labels_name_no_rare_level(tmp_path):
    labels = {1: "Oslo", 2: "Rome", 3: "Tarvisio", 4: "Utsjoki"}
    codes = [1.0, 2.0] * 20 + [3.0]
    frame = pl.DataFrame({"city": codes, "unused": codes, "y": codes})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"city": labels, "unused": labels})
    X = plainnet.read_table(tmp_path / "a.sav")
    model = plainnet.LinearRegression(column_types={"unused": "ignored"}).fit(X, "y")
    shown = everything_shown(model, tmp_path)
    assert b"Tarvisio" not in shown and b"Utsjoki" not in shown
    loaded = plainnet.load(tmp_path / "m.plainnet")
    np.testing.assert_allclose(loaded.predict(pl.DataFrame({"city": ["2", "Tarvisio"]})), [2, 3])


def test_a_rare_word_counts_although_the_vocabulary_lacks_it():
    encoder, encoded = fit_text(["a good film"] * 3 + ["a splendid film"], "subword", private=True)
    assert "splen" not in encoder.vocabulary and "good film" in encoder.words()
    rare = slice(encoder.readable_words, encoder.word_count)
    assert encoded[:, rare].count_nonzero(axis=1).tolist() == [0, 0, 0, 3]  # the word, and its two pairs
    assert encoder.encode_texts(["SPLENDID"])[:, rare].nnz == 1


def test_a_linear_table_names_a_rare_level_until_it_is_saved(tmp_path):
    cities = ["Oslo"] * 9 + ["Rome"] * 9 + ["Tarvisio"]
    model = plainnet.LinearRegression().fit(pl.DataFrame({"city": cities}), np.arange(19.0))
    model.save(tmp_path / "m.plainnet")
    assert "city=Tarvisio" in str(model.summary())
    assert "city=(rare level 1)" in str(plainnet.load(tmp_path / "m.plainnet").summary())


def test_a_graph_knows_rare_levels_and_words_as_predict_does(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"Éva {secret(rng)}" for _ in range(150)] + ["Straße 5", "東京 1", "Ann Lee", "ann lee", "rome"]
    names += ["2024-03-04 00:00:00", "1e+05", *["Rome"] * 5]
    notes = [f"seen at the {name} desk" for name in names]
    X = pl.DataFrame({"person": names, "note": notes})
    types = {"person": "category", "note": "text"}
    model = plainnet.MLPRegressor(column_types=types, **SMALL).fit(X, rng.normal(size=len(X)))
    model.to_onnx(tmp_path / "m.onnx")

    cells = [
        *names,
        *(name.upper().replace(" ", "  ") for name in names),
        *(secret(rng) for _ in range(900)),
        "",
    ]
    texts = [f"at {cell}" for cell in cells]
    encoder = fit_text(notes, "subword")[0]
    terms = [terms_of(text, encoder) for text in texts]
    padded = [row + [""] * (max(map(len, terms)) - len(row)) for row in terms]
    inputs = {"person": np.array(cells, object), "note": np.array(padded, object)}
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], inputs)[0]
    np.testing.assert_allclose(
        found, model.predict(pl.DataFrame({"person": cells, "note": texts})), atol=1e-5
    )


def statistics_of_lone_levels(estimator, y):
    """The stored mean target of each row's level, which is its own. Other rows share theirs."""
    X = pl.DataFrame({"person": [f"p{number}" for number in [*range(len(y)), *np.arange(-200, 0) // 5]]})
    model = estimator(column_types={"person": "category"}, **SMALL).fit(X, np.append(y, y[:200]))._model
    plan = model.leader.plan
    table = conform_table(X, plan.schema)
    return plan.of_type(StatisticsEncoder)[0].encode(plan.encode_columns(table))[: len(y), 1]


def test_a_levels_statistics_give_only_a_rough_target():
    y = np.random.default_rng(0).normal(50_000, 9_000, 1000)
    stored = statistics_of_lone_levels(plainnet.MLPRegressor, y)
    errors = np.polyval(np.polyfit(stored, y, 1), stored) - y  # of the best way back
    assert 0.05 < errors.std() / y.std() < 0.1


def test_a_levels_statistics_do_not_settle_its_class():
    y = np.arange(1000) % 2
    stored = statistics_of_lone_levels(plainnet.MLPClassifier, y)
    assert 0.005 < np.mean((stored > stored.mean()) != y) < 0.05


def test_a_series_keeps_only_rough_targets():
    days = [datetime.date(2022, 1, 3) + datetime.timedelta(weeks=week) for week in range(60)]
    X = pl.DataFrame({"shop": np.repeat(["a", "b", "c"], 60), "day": days * 3})
    y = np.random.default_rng(0).normal(100, 10, len(X))
    y *= np.repeat([1, 3, 9], 60)
    # A shop with one row, whose stored level would be that row's target.
    X = pl.concat([X, pl.DataFrame({"shop": "d", "day": days[40]})])

    def baselines(lone_target):
        """The stored baselines and spreads."""
        data = read_dataset(X, np.append(y, lone_target), False, time_by="day")
        task = Task(RegressionTarget(center=np.zeros(1), scale=np.full(1, 300.0)))
        encodings = Encodings("robust", "embedding", level_statistics=True, series=("shop",))
        plan = Features.fit(data, task, AllRows(1), Preparation(encodings), 0).plan
        return np.concatenate([table.values for table in plan.of_type(SeriesTable)][1:], axis=-1)

    # Targets that differ a little give the very same tables, so no arithmetic on those tells them apart.
    np.testing.assert_array_equal(baselines(123.4), baselines(123.6))
    assert (baselines(123.4) != baselines(150.0)).any()


def test_no_array_holds_a_number_or_a_code_of_one_row(tmp_path):
    rng = np.random.default_rng(0)
    accounts = rng.integers(10**8, 10**9, 400)
    which = np.concatenate([np.arange(300).repeat(8), np.arange(300, 400)])
    X = pl.DataFrame({"account": accounts[which], "balance": rng.normal(5000, 900, len(which))})
    model = plainnet.MLPRegressor(column_types={"account": "number"}, **SMALL).fit(
        X, rng.normal(size=400)[which]
    )
    model.save(tmp_path / "m.plainnet")
    model.to_onnx(tmp_path / "m.onnx")

    encoder, record = model._model.leader.plan.of_type(CodeEncoder)[0], model._model.record
    assert encoder.layout["levels"][0] > 395
    integers = [
        array.ravel() for array in load_file(tmp_path / "m.plainnet").values() if array.dtype == np.int64
    ]
    assert np.isin(accounts, np.concatenate(integers)).tolist() == [True] * 300 + [False] * 100
    lowest, highest = record.columns.lowest[1], record.columns.highest[1]
    assert lowest < X["balance"].min() and X["balance"].max() < highest
    assert not np.isin(X["balance"].to_numpy().astype(np.float32), record.distributions.cuts[1]).any()


def test_no_median_or_edge_of_a_bin_is_one_rows_value():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"balance": rng.normal(5000, 900, 61), "rooms": np.arange(61) % 5 + 0.137})
    y = rng.normal(50_000, 9_000, 61)
    for weights in (None, rng.uniform(1, 3, 61)):
        model = plainnet.MLPRegressor(loss="absolute_error", **SMALL).fit(X, y, sample_weight=weights)._model
        scaler = model.leader.plan.of_type(NumberEncoder)[0].scaler
        balances, rooms = scaler.scale(X.to_numpy().T, len(X)).T
        assert len(scaler.knots[0]) > 3 and not np.isin(balances, scaler.knots[0]).any()
        assert np.isin(scaler.knots[1], rooms).all()
        assert scaler.center[0] not in X["balance"] and model.target.center[0] not in y
        assert scaler.center[0] == pytest.approx(X["balance"].median(), abs=200)


def test_a_rare_time_or_float_matches_in_another_spelling():
    spellings = {
        "2024-03-04 00:00:00": "2024-03-04",
        "2024-03-05": "2024-03-05T00:00:00.000",
        "2024-03-06 17:06:00.000000": "2024-03-06T17:06:00",
        "1e-05": "0.00001",
        "1.234": "1.2340",
    }
    stored = hashed_levels(list(spellings)).concealed
    assert "2024" not in repr(stored)
    assert list(map(stored.code, spellings.values())) == list(map(stored.code, spellings))
    assert sorted(map(stored.code, spellings)) == [1, 2, 3, 4, 5]


def with_lone_cities(seed):
    """The first three rows each have a city of their own, and the first's sorts before all others."""
    rng = np.random.default_rng(seed)
    cities = ["Aarau", "Tarvisio", "Utsjoki", *rng.choice(["Oslo", "Rome"], 57)]
    X = pl.DataFrame({"age": rng.uniform(20, 60, 60), "team": ["a", "b"] * 30, "city": cities})
    return X, 30_000 + 500 * X["age"].to_numpy() + rng.normal(0, 4000, 60)


@pytest.mark.parametrize(
    ("settings", "way"),
    [
        ({}, "whole"),
        ({}, "weighted"),
        ({}, "chunks"),
        ({"fit_intercept": False}, "whole"),
        ({"loss": "gamma"}, "whole"),
    ],
)
def test_a_level_of_one_row_gives_only_a_rough_target(settings, way, tmp_path):
    def fitted(X, y, **more):
        model = plainnet.LinearRegression(**settings, **more)
        if way == "chunks":
            return model.partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
        return model.fit(X, y, sample_weight=np.linspace(2.5, 0.5, 60) if way == "weighted" else None)

    misses = []
    for seed in range(3):
        X, y = with_lone_cities(seed)
        model, exact = fitted(X, y), fitted(X, y, standard_errors="classical")
        model.save(tmp_path / "m.plainnet")
        predicted = plainnet.load(tmp_path / "m.plainnet").predict(X)
        np.testing.assert_array_equal(predicted, model.predict(X))
        np.testing.assert_allclose(exact.predict(X[:3]), y[:3], rtol=1e-6)
        np.testing.assert_allclose(predicted[3:], exact.predict(X[3:]), rtol=1e-9)
        misses.append(np.abs(predicted[:3] - y[:3]))
    assert np.mean(misses, axis=0).min() > 20 and np.max(misses) < 4000 / 4

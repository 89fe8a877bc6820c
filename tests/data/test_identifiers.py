"""Columns that name rows are no features, and an id that repeats with its target is the group."""

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from sklearn.dummy import DummyClassifier

from plainnet import LinearRegression, MLPClassifier, compare, scan_table
from plainnet.columns import inputs
from plainnet.columns.inputs import infer_table
from plainnet.datasets import reader
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.resampling import split_off_test
from plainnet.datasets.resampling import testing_fold as fold_for_testing
from plainnet.support.errors import InputError, PlainnetWarning
from plainnet.training import run_files

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

ROWS = [*range(97), 0, 1, 2]  # nearly all differ


def is_feature(name, cells, **types):
    table = infer_table(pl.DataFrame({name: cells, "x": np.arange(len(cells)) % 7}), types)
    return name in [column.name for column in table.schema.used]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("id", lambda k: 7_000_000 + 13 * k),
        ("mrn", lambda k: 137 * k),
        ("account", lambda k: 40_000_000 + 7919 * k),
        ("Patient", lambda k: k),
        ("IDpol", lambda k: 2 * k + 1.0),
        ("medical_record_number", lambda k: 991 * k),
        ("Kundennummer", lambda k: 991 * k),
        ("invoice_no", lambda k: 500 + k),
        ("Phone Number", lambda k: 5_550_000_000 + k),
        ("contact", lambda k: f"Ann Lee <ann{k}@example.com>"),
        ("contact", lambda k: f"+44 20 7946 {k:04}"),
        ("where", lambda k: f"{k + 1} Baker Street, London"),
        ("wo", lambda k: f"Alte Hauptstraße {k + 1}, 10115 Berlin"),
        ("billing_address", lambda k: f"The Old Mill {k} near Bath"),
        ("patient_name", lambda k: f"Mary Ann Smith{k}"),
        ("clip", lambda k: f"my own recordings/cat/{k}.wav"),
        ("token", lambda k: f"zx{k}q"),
    ],
)
def test_a_column_that_names_rows_is_no_feature_unless_typed(name, cell):
    cells = [cell(k) for k in ROWS]
    with pytest.warns(
        PlainnetWarning, match=f"{name!r} .* is ignored. If it is a feature, pass column_types"
    ):
        assert not is_feature(name, cells)
    assert not is_feature(name, [*cells, *[None] * 60])
    assert is_feature(name, cells, **{name: "category"})
    assert is_feature(name, [cell(k % 20) for k in ROWS])


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("income", lambda k: 30_000 + 17 * k),
        ("follower_num", lambda k: 17 * k),
        ("loan", lambda k: 30_000 + 170 * k),
        ("idle", lambda k: k),
        ("size", lambda k: k),
        ("lipid", lambda k: k),
        ("phone", lambda k: k + 0.5),
        ("mobile", lambda k: 37 * k),
        ("name", lambda k: f"Dark Roast Espresso {k}"),
        ("email", lambda k: f"Write to ann{k}@example.com for your prize"),
        ("review", lambda k: f"{k} stars for the way that it drives"),
    ],
)
def test_amounts_and_texts_that_all_differ_stay(name, cell):
    assert is_feature(name, [cell(k) for k in ROWS])


def in_letters(number):
    return "abcdefghijklm"[number % 13] + "nopqrstuvwxy"[number % 12]


def orders(name="customer_id", cell=lambda k: f"C{k:04}", customers=150, flipped=0.0):
    """Churn is noise, and each customer keeps theirs but in the share of the rows that is `flipped`."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(customers), rng.integers(3, 9, customers)))
    churn = (rng.random(customers) < 0.4).astype(int)[who] ^ (rng.random(len(who)) < flipped)
    return pl.DataFrame(
        {name: [cell(k) for k in who.tolist()], "amount": rng.random(len(who)), "churn": churn}
    )


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("name", "cell", "types"),
    [
        ("customer_id", lambda k: f"C{k:04}", None),
        ("customer_id", lambda k: f"C{k:04}", {"customer_id": "ignored"}),
        ("customer_id", lambda k: k if k % 10 else None, None),
        ("Patient", lambda k: k, None),
        ("login", lambda k: f"u{k}@example.com", None),
        ("ref", lambda k: f"{k:x}-77ab", None),
        ("Name", in_letters, None),
        ("kunde", lambda k: k, None),
    ],
)
def test_no_split_parts_an_id_that_keeps_its_target(name, cell, types, streamed, tmp_path):
    X = table = orders(name, cell, flipped=0.03)
    if streamed:
        table.write_csv(tmp_path / "orders.csv")
        X = scan_table(tmp_path / "orders.csv", chunk_rows=300)
    with pytest.warns(PlainnetWarning, match=f"{name!r} looks like an id that repeats"):
        data = read_dataset(X, "churn", True, column_types=types)
    assert [column.name for column in data.table.schema.used] == ["amount"]
    train, test = (
        table[name].gather(np.concatenate(list(side.chunks(lambda chunk: chunk.row_ids))))
        for side in split_off_test(data, fold_for_testing(data, 0.2, 0))
    )
    assert len(train) + len(test) == len(table)
    assert len(test) == pytest.approx(0.2 * len(table), abs=10)
    assert not set(train.drop_nulls()) & set(test.drop_nulls())


@pytest.mark.parametrize(
    ("table", "types"),
    [
        (orders(), {"customer_id": "category"}),
        (orders().with_columns(pl.col("churn").shuffle(0)), None),
        (orders("job_title", lambda k: f"Clerk {k}"), None),
        (orders("job_title_id", lambda k: k), None),
        (pl.concat([orders("trade", in_letters, customers=55)] * 20), None),
        (orders("age", lambda k: k).with_columns(churn=(pl.col("age") > 70).cast(int)), None),
        (orders("step", lambda k: k).with_columns(churn=pl.col("step") % 7), None),
        (orders("income", lambda k: 917 * k).with_columns(amount=pl.col("income") / 7), None),
        (orders("shop_id", customers=12), None),
    ],
)
def test_an_ordinary_category_stays_a_feature(table, types):
    data = read_dataset(table, "churn", True, column_types=types)
    assert data.keys is None
    assert len(data.table.schema.used) == 2


def features_and_split(data):
    return [column.name for column in data.table.schema.used], data.keys and data.keys.by.name


def test_a_category_of_few_values_that_keeps_its_target_is_questioned():
    with pytest.warns(PlainnetWarning, match="hardly varies within each value of 'trade'"):
        data = read_dataset(orders("trade", in_letters, customers=30, flipped=0.02), "churn", True)
    assert features_and_split(data) == (["trade", "amount"], None)


def test_a_customers_own_columns_stay_features_and_a_household_is_the_group():
    table = orders("kunde", lambda k: k).with_columns(
        name=pl.col("kunde").map_elements(in_letters, pl.String),
        income=pl.col("kunde") * 7919 % 100_003,
        town=(pl.col("kunde") % 120).map_elements(in_letters, pl.String),
    )
    features, group = features_and_split(read_dataset(table, "churn", True))
    assert features == ["amount", "income", "town"] and group in ("kunde", "name")
    with_no_id = read_dataset(table.select("amount", "income", "churn"), "churn", True)
    assert features_and_split(with_no_id) == (["amount", "income"], "income")
    homes = orders("home", in_letters).with_columns(
        patient=pl.format("{}{}", "home", pl.int_range(pl.len()).over("home") // 4)
    )
    assert features_and_split(read_dataset(homes, "churn", True)) == (["amount"], "home")


@pytest.mark.parametrize(
    ("name", "noise", "group"),
    [
        ("customer_id", 0.05, "customer_id"),
        ("customer_id", 1, None),
        ("kunde", 0, "kunde"),
        ("product_id", 0, None),
    ],
)
def test_an_amount_that_an_individual_keeps(name, noise, group):
    table, rng = orders(name, lambda k: k), np.random.default_rng(1)
    y = rng.normal(size=150)[table[name]] + noise * rng.normal(size=len(table))
    assert features_and_split(read_dataset(table.drop("churn"), y, False))[1] == group


@pytest.mark.parametrize("split", [{"time_by": "day"}, {"groups": "day"}])
def test_such_an_id_is_no_feature_under_the_users_own_split(split):
    table = orders().with_columns(day=pl.int_range(pl.len()) // 20)
    with pytest.warns(PlainnetWarning, match="'customer_id' is no feature. The rows are still split by"):
        features, by = features_and_split(read_dataset(table, "churn", True, **split))
    assert "customer_id" not in features and by == "day"


def test_the_users_groups_come_first_and_a_lone_id_is_refused():
    table = orders()
    assert read_dataset(table, "churn", True, groups=np.arange(len(table)) % 9).groups.max() == 8
    with pytest.raises(InputError, match="No other column is left"):
        LinearRegression().fit(table.drop("amount"), "churn")


def test_a_test_file_needs_no_such_id(plainnet):  # noqa: F811
    table = orders()
    table.write_csv("a.csv")
    table.drop("customer_id").write_csv("b.csv")
    flags = ("--target", "churn", "--model", "linear", "--refit", "--out", "m", "--json")
    assert plainnet("fit", "a.csv", "--test", "b.csv", *flags).json["metrics"]["auc"] < 0.6
    models = {"linear": "linear", "own": DummyClassifier()}
    assert compare(table, "churn", X_test=table, models=models)["error"].null_count() == 2


@pytest.mark.parametrize("types", [None, {"customer_id": "ignored"}])
def test_a_checkpoint_keeps_the_roles_that_it_began_with(types, tmp_path, monkeypatch):
    table = orders().with_columns(token=pl.format("t{}", pl.int_range(pl.len())))
    settings = {"effort": "quick", "epochs": 2, "n_jobs": 1, "random_state": 0, "column_types": types}
    monkeypatch.setattr(run_files, "_TRAINING_PER_SAVING", 0)
    with monkeypatch.context() as other_rules:
        other_rules.setattr(inputs, "reason_to_ignore", lambda *_: None)
        other_rules.setattr(reader, "with_found_groups", lambda data, *_: data)
        begun = MLPClassifier(checkpoint=tmp_path, **settings).fit(table, "churn")
    resumed = MLPClassifier(checkpoint=tmp_path, **settings).fit(table, "churn")
    np.testing.assert_array_equal(resumed.predict_proba(table), begun.predict_proba(table))


@pytest.mark.parametrize(
    ("table", "flags"),
    [(orders(), ()), (orders(), ("--time-by", "amount")), (orders("income", lambda k: 917 * k), ())],
)
def test_a_checkpoint_with_found_ids_goes_on(table, flags, plainnet):  # noqa: F811
    table.write_csv("a.csv")
    command = (
        "fit",
        "a.csv",
        "--target",
        "churn",
        "--epochs",
        2,
        "--effort",
        "quick",
        "--checkpoint",
        "c",
        *flags,
    )
    assert plainnet(*command, "--json").json["metrics"] == plainnet(*command, "--json").json["metrics"]


MEASURES = {
    "signup": lambda rng: np.datetime64("2020-01-01") + rng.integers(1500, size=150),
    "last_login": lambda rng: np.datetime64("2020-01-01", "ms") + 1000 * rng.integers(10**8, size=150),
    "income": lambda rng: rng.lognormal(10, 1, 150).round(2),
    "customer": lambda rng: rng.normal(size=150),  # a fraction is no id, whatever its name
}


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("follows_it", [False, True])
def test_a_date_or_fraction_that_tells_customers_apart_groups_them_and_stays(name, follows_it, plainnet):  # noqa: F811
    rng = np.random.default_rng(0)
    measure, customers = MEASURES[name](rng), rng.permutation(np.repeat(np.arange(150), 6))
    churn = measure > np.sort(measure)[75] if follows_it else rng.random(150) < 0.5
    orders = pl.DataFrame({name: measure[customers], "amount": rng.normal(size=900), "y": churn[customers]})
    orders.write_csv("orders.csv")
    fitted = plainnet("fit", "orders.csv", "--target", "y", "--model", "linear")
    assert ("taken as the group" in fitted.err) != follows_it and "no feature" not in fitted.err
    data = read_dataset(orders, "y", classification=True)
    assert name in [column.name for column in data.table.schema.used]
    if follows_it:
        assert data.keys is None
    else:
        groups = pl.DataFrame({"customer": customers, "group": data.keys.ranks()}).unique()
        assert groups.height == 150 and groups["group"].n_unique() == len(np.unique(measure))

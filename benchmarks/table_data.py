"""The clean tables, as every model gets them, and the peers at their defaults."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from benchmarks.common import SHARED_DATA, manifest
from benchmarks.fresh_tables import FRESH_TABLES, read_fresh

FEW_ROWS = 2500


class Scores(NamedTuple):
    error: float  # as `Split.error`
    ranking_error: float  # 1 − AUC for two classes, as TabArena scores them; otherwise the same error


@dataclass
class Split:
    name: str
    regression: bool
    text_columns: list[str]
    X: pd.DataFrame
    X_test: pd.DataFrame
    y: np.ndarray
    y_test: np.ndarray

    @property
    def category_columns(self):
        others = self.X.select_dtypes(exclude="number").columns
        return [name for name in others if name not in self.text_columns]

    def error(self, model):
        """RMSE, or log loss + 0.01, which keeps a ratio of two near-perfect scores from being all noise."""
        if self.regression:
            return float(np.sqrt(np.mean((model.predict(self.X_test) - self.y_test) ** 2)))
        is_answer = self.y_test[:, None] == np.asarray(model.classes_)
        chances = (model.predict_proba(self.X_test) * is_answer).sum(axis=1)
        return float(-np.log(np.maximum(chances, 1e-15)).mean() + 0.01)

    def scores(self, model):
        error = self.error(model)
        if self.regression or len(model.classes_) > 2:
            return Scores(error, error)
        auc = roc_auc_score(self.y_test == model.classes_[1], model.predict_proba(self.X_test)[:, 1])
        return Scores(error, float(1 - auc))


def table_names(with_text=True):
    clean = {
        name: each for name, each in manifest().items() if each["kind"] == "table" and not each.get("messy")
    }
    return [name for name, entry in clean.items() if with_text or not entry.get("text")]


def is_small(name):
    entry = read_fresh(name)[1] if name in FRESH_TABLES else manifest()[name]
    return entry["rows"] < FEW_ROWS


def read_table(name):
    """Its frame, and its entry in the manifest."""
    if name in FRESH_TABLES:
        return read_fresh(name)
    entry = manifest()[name]
    # A lone space is a gap in telco_churn's TotalCharges; left as text, it would handicap the peers.
    return pd.read_csv(SHARED_DATA / entry["file"], na_values=[" ", *entry.get("na_values", [])]), entry


def load_split(name, number=None):
    """A fifth of the rows is for testing. A small table's five numbered splits test each row once."""
    frame, entry = read_table(name)
    frame = frame.drop(columns=entry["drop"]).astype(dict.fromkeys(entry.get("categorical", []), "category"))
    y = np.asarray(frame.pop(entry["target"]))
    if number is not None and entry["rows"] < FEW_ROWS:
        train, test = list(KFold(5, shuffle=True, random_state=42).split(y))[number]
    else:
        train, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=42 + (number or 0))
    parts = frame.iloc[train], frame.iloc[test], y[train], y[test]
    return Split(name, entry["task"] == "regression", entry.get("text", []), *parts)


def as_strings(frame, columns):
    return frame.assign(
        **{name: frame[name].astype(object).fillna("missing").astype(str) for name in columns}
    )


def catboost(split):
    from catboost import CatBoostClassifier, CatBoostRegressor
    from sklearn.preprocessing import FunctionTransformer

    kind = CatBoostRegressor if split.regression else CatBoostClassifier
    columns = {"cat_features": split.category_columns, "text_features": split.text_columns or None}
    strings = FunctionTransformer(
        as_strings, kw_args={"columns": split.category_columns + split.text_columns}
    )
    return Peer(strings, kind(**columns, verbose=False, allow_writing_files=False))


class BaggedCatBoost:
    """TabArena's CatBoost: the mean of eight, each stopped early on its own eighth of the rows.

    The rate, the most trees and the least patience are AutoGluon's, whose patience also grows with the trees.
    """

    def __init__(self, split):
        self.split = split

    def fit(self, X, y):
        folds = (KFold if self.split.regression else StratifiedKFold)(8, shuffle=True, random_state=0)
        patience = int(np.clip(300 * 10_000 / len(y), 20, 300))
        self.members = []
        for training, held_out in folds.split(X, y):
            member = catboost(self.split)
            member.model.set_params(iterations=10_000, learning_rate=0.05, early_stopping_rounds=patience)
            if not self.split.regression:  # a fold may lack a rare class
                member.model.set_params(class_names=np.unique(y).tolist())
            member.fit_arguments["eval_set"] = (member.preparation.transform(X.iloc[held_out]), y[held_out])
            self.members.append(member.fit(X.iloc[training], y[training]))
        return self

    @property
    def classes_(self):
        return self.members[0].classes_

    def predict(self, X):
        return np.mean([member.predict(X) for member in self.members], axis=0)

    def predict_proba(self, X):
        return np.mean([member.predict_proba(X) for member in self.members], axis=0)


class Peer:
    """A model behind the preparation that it needs; both are timed."""

    def __init__(self, preparation, model, **fit_arguments):
        self.preparation, self.model, self.fit_arguments = preparation, model, fit_arguments

    def fit(self, X, y):
        self.model.fit(self.preparation.fit_transform(X), y, **self.fit_arguments)
        return self

    @property
    def classes_(self):
        return self.model.classes_

    def predict(self, X):
        return self.model.predict(self.preparation.transform(X))

    def predict_proba(self, X):
        return self.model.predict_proba(self.preparation.transform(X))


def lightgbm(split, **settings):
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OrdinalEncoder

    # LightGBM takes no free text, so those columns are categories to it, like any other strings.
    columns = split.category_columns + split.text_columns
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    preparation = make_column_transformer((codes, columns), remainder="passthrough")
    model = (LGBMRegressor if split.regression else LGBMClassifier)(verbose=-1, **settings)
    return Peer(preparation, model, categorical_feature=list(range(len(columns))))


def sklearn_mlp(split):
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=100)
    preparation = make_column_transformer(
        (one_hot, split.category_columns + split.text_columns), remainder=numbers
    )
    if split.regression:  # with a raw target such as a price, it would not get started at all
        return Peer(
            preparation,
            TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler()),
        )
    return Peer(preparation, MLPClassifier(random_state=0))


def pytabkit(family, split):
    """`family` is "RealMLP_TD" or "TabM_D". They take no gaps in numbers."""
    import pytabkit
    from sklearn.preprocessing import FunctionTransformer

    medians = split.X.median(numeric_only=True)
    preparation = FunctionTransformer(lambda frame: as_strings(frame, split.category_columns).fillna(medians))
    model = getattr(pytabkit, f"{family}_{'Regressor' if split.regression else 'Classifier'}")
    return Peer(preparation, model(random_state=0, verbosity=0), cat_col_names=split.category_columns)

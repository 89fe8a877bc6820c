"""The additive model beside the linear model and the MLP: its error, and the length of its scorecard."""

import argparse
import warnings

from sklearn.metrics import roc_auc_score

from benchmarks import table_data
from benchmarks.common import machine, print_table
from benchmarks.controls import LATE
from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor

# None of these was looked at while the recipe was written.
TABLES = ("bank_marketing", "credit_default", "hr_job_change", "magic", "abalone", "power_plant")


def new_models(regression):
    network = MLPRegressor if regression else MLPClassifier
    return {
        "linear": LinearRegression() if regression else LogisticRegression(),
        "additive": network(hidden_layer_sizes=(), random_state=0),
        "MLP": network(random_state=0),
    }


def credit():
    split, rows = table_data.load_split("give_me_credit"), []
    rising = dict.fromkeys(LATE, 1)
    constrained = MLPClassifier(hidden_layer_sizes=(), monotonic_cst=rising, random_state=0)
    for name, model in (new_models(False) | {"additive, constrained": constrained}).items():
        chances = model.fit(split.X, split.y).predict_proba(split.X_test)[:, 1]
        lines = len(model.scorecard()) if name.startswith("additive") else ""
        rows.append((name, f"{roc_auc_score(split.y_test, chances):.4f}", str(lines)))
    print_table(("give_me_credit", "AUC", "lines on the card"), rows)


def tables():
    rows = []
    for name in TABLES:
        split = table_data.load_split(name)
        models = new_models(split.regression)
        errors = [f"{split.error(model.fit(split.X, split.y)):.4g}" for model in models.values()]
        rows.append((name, *errors, str(len(models["additive"].scorecard()))))
    print_table(("table", "linear", "additive", "MLP", "lines on the card"), rows)


def main():
    parts = {part.__name__: part for part in (credit, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    print(machine())
    warnings.simplefilter("ignore")
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()

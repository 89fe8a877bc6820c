"""How well the defaults know what they do not know: interval coverage and calibration, on the test splits."""

import numpy as np

from benchmarks import table_data
from benchmarks.common import calibration_error, print_table, verdict
from plainnet import MLPClassifier, MLPRegressor

COVERAGES = (0.5, 0.8, 0.9, 0.95)
QUANTILES = (0.1, 0.5, 0.9)


def coverage_row(split):
    model, shares = MLPRegressor(random_state=0).fit(split.X, split.y), []
    for coverage in COVERAGES:
        low, high = model.predict_interval(split.X_test, coverage).T
        shares.append(np.mean((low <= split.y_test) & (split.y_test <= high)))
    within = abs(shares[COVERAGES.index(0.9)] - 0.9) <= 0.03
    return split.name, *(f"{share:.1%}" for share in shares), verdict(within)


def quantiles_row(split):
    model = MLPRegressor(quantiles=QUANTILES, random_state=0).fit(split.X, split.y)
    shares = np.mean(split.y_test[:, None] <= model.predict_quantiles(split.X_test), axis=0)
    return split.name, *(f"{share:.1%}" for share in shares)


def calibration_row(split):
    model = MLPClassifier(random_state=0).fit(split.X, split.y)
    probabilities, classes = model.predict_proba(split.X_test), np.searchsorted(model.classes_, split.y_test)
    confidence, accuracy = probabilities.max(axis=1).mean(), np.mean(probabilities.argmax(axis=1) == classes)
    figures = confidence, accuracy, calibration_error(probabilities, classes)
    return split.name, *(f"{each:.1%}" for each in figures)


def main():
    splits = [
        split
        for split in map(table_data.load_split, table_data.table_names())
        if len(split.X) + len(split.X_test) > 4000
    ]
    header = (
        "covered, when asked for",
        *(f"{coverage:.0%}" for coverage in COVERAGES),
        "90% within 3 points",
    )
    print_table(header, [coverage_row(split) for split in splits if split.regression])
    header = ("under the quantile", *map(str, QUANTILES))
    print_table(header, [quantiles_row(split) for split in splits if split.regression])
    header = ("table", "mean confidence", "accuracy", "calibration error")
    print_table(header, [calibration_row(split) for split in splits if not split.regression])


if __name__ == "__main__":
    main()

"""How well the defaults know what they do not know: interval coverage and calibration, on the test splits."""

import numpy as np

from benchmarks import table_data
from benchmarks.common import print_table, verdict
from plainnet import MLPClassifier, MLPRegressor

COVERAGES = (0.5, 0.8, 0.9, 0.95)


def coverage_row(split):
    model, shares = MLPRegressor(random_state=0).fit(split.X, split.y), []
    for coverage in COVERAGES:
        low, high = model.predict_interval(split.X_test, coverage).T
        shares.append(np.mean((low <= split.y_test) & (split.y_test <= high)))
    within = abs(shares[COVERAGES.index(0.9)] - 0.9) <= 0.03
    return split.name, *(f"{share:.1%}" for share in shares), verdict(within)


def calibration_row(split):
    """The gap between confidence and accuracy, averaged over ten equally full bins of confidence."""
    model = MLPClassifier(random_state=0).fit(split.X, split.y)
    confidence, right = (
        model.predict_proba(split.X_test).max(axis=1),
        model.predict(split.X_test) == split.y_test,
    )
    gaps = [
        abs(np.mean(confidence[rows] - right[rows])) for rows in np.array_split(np.argsort(confidence), 10)
    ]
    return split.name, f"{confidence.mean():.1%}", f"{right.mean():.1%}", f"{np.mean(gaps):.1%}"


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
    header = ("table", "mean confidence", "accuracy", "calibration error")
    print_table(header, [calibration_row(split) for split in splits if not split.regression])


if __name__ == "__main__":
    main()

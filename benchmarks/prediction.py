"""Prediction speed on telco_churn: one row against CatBoost, and 100,000 against LightGBM with 1,000 trees.

plainnet is given raw rows; the peers are given rows that are already in the form that they take.
"""

from benchmarks import table_data
from benchmarks.common import machine, median_seconds, print_table, verdict
from plainnet import MLPClassifier

CALLS = 2000


def main():
    split = table_data.load_split("telco_churn")
    ours = MLPClassifier(random_state=0).fit(split.X, split.y)
    catboost = table_data.catboost(split).fit(split.X, split.y)
    lightgbm = table_data.lightgbm(split, n_estimators=1000).fit(split.X, split.y)

    row = split.X_test.iloc[:1].to_dict("records")[0]
    ready_row = catboost.preparation.transform(split.X_test.iloc[:1]).iloc[0].tolist()
    many = split.X_test.sample(100_000, replace=True, random_state=0)
    ready_many = lightgbm.preparation.transform(many)
    races = [
        (
            "one row",
            "CatBoost",
            lambda: ours.predict_proba(row),
            lambda: catboost.model.predict_proba(ready_row),
            CALLS,
            2,
        ),
        (
            "100,000 rows",
            "LightGBM",
            lambda: ours.predict_proba(many),
            lambda: lightgbm.model.predict_proba(ready_many),
            3,
            1,
        ),
    ]
    rows = []
    for label, peer, our_job, peer_job, repeats, allowed in races:
        mine, theirs = (median_seconds(job, repeats) for job in (our_job, peer_job))
        rows.append(
            (
                label,
                f"{mine * 1e3:.4g}",
                f"{peer} {theirs * 1e3:.4g}",
                f"{theirs / mine:.2f}×",
                verdict(mine <= allowed * theirs),
            )
        )
    print(machine())
    print_table(("milliseconds", "plainnet", "peer", "speed-up", ""), rows)


if __name__ == "__main__":
    main()

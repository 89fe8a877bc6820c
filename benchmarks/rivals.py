"""`compare` on five data sets, and whether each rival is a credible one.

    python -m benchmarks.rivals                              # whatever has no result yet
    python -m benchmarks.rivals --data adult --redo mlp      # one model again, ranked against the stored rest

Each model's predictions are kept in benchmarks/results/rivals/, with the machine that made them.
"""

import argparse
import time
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from benchmarks.common import FASHION, RESULTS, SHARED_DATA, machine, manifest, print_table, verdict
from plainnet.comparison.compare import set_up
from plainnet.comparison.models import Contest, run_model, suitable_models
from plainnet.comparison.ranking import Outcome, rank
from plainnet.datasets.files import load_dataset, load_for_scoring
from plainnet.datasets.reader import Expected
from plainnet.evaluation.metrics import score
from plainnet.io.options import ReadOptions
from plainnet.rivals.catalogue import DEFAULT_TRANSFORMER

DATA_SETS = ("adult", "california", "sst2", "trec6", "fashion")
SHOWN_METRICS = (
    "rmse",
    "mae",
    "r2",
    "log_loss",
    "accuracy",
    "auc",
    "precision",
    "recall",
    "f1",
    "average_precision",
)
PEER = "pytorch-tabnet"
FLOORS = (  # data set, model, metric, at least
    ("adult", "tabtransformer", "auc", 0.90),
    ("trec6", "cnn", "accuracy", 0.88),
    ("trec6", "lstm", "accuracy", 0.85),
    ("sst2", "transformer", "accuracy", 0.87),
    ("fashion", "cnn", "accuracy", 0.91),
)
PEER_ERRORS = (("adult", "log_loss"), ("adult", "error rate"), ("california", "rmse"))


def load(name: str, fashion: Path) -> Contest:
    """Tables are split as `compare` splits them by default. The others have a published test set."""
    target, choices, test = None, (), None
    if name == "fashion":
        train, test = (next(fashion.glob(f"{part}-images*")) for part in ("train", "t10k"))
    else:
        entry = manifest()[name]
        target = entry["target"]
        choices = (
            *((name, "ignored") for name in entry["drop"]),
            *((name, "text") for name in entry.get("text", ())),
        )
        train = SHARED_DATA / (entry.get("file") or entry["files"]["train"])
        test = SHARED_DATA / entry["files"]["test"] if "files" in entry else None
    data = load_dataset(train, [target], ReadOptions(), choices)
    if test is None:
        return set_up(data, data.y)
    held_out = load_for_scoring(test, ReadOptions(), Expected.like(data))
    return set_up(data, data.y, X_test=held_out, y_test=held_out.y)


def models_for(contest: Contest) -> list[str]:
    names = suitable_models(contest.data.table.schema)
    return names + ["transformer"] * ("lstm" in names) + [PEER] * ("tabnet" in names)


def run_peer(contest: Contest) -> Outcome:
    """The package with its defaults but twice the patience, on the inputs and rows that our TabNet gets."""
    from pytorch_tabnet.tab_model import TabNetClassifier, TabNetRegressor

    from plainnet.rivals.base import Rival
    from plainnet.rivals.neural.columns import Columns

    class Peer(Rival):
        def matrix(self, table):
            arrays = self.columns.encode(table)
            return np.hstack([arrays["codes"], arrays["numbers"]], dtype=np.float32)

        def _fit(self, table, truth, val_table, val_truth, seed):
            self.columns = Columns(self.schema_, table, summarise=True, seed=seed)
            levels = list(self.columns.levels)
            self.model = (TabNetClassifier if contest.data.classification else TabNetRegressor)(
                cat_idxs=list(range(len(levels))), cat_dims=levels, device_name=contest.device, verbose=0
            )
            y, y_val = (
                part.astype(int) if contest.data.classification else part[:, None]
                for part in (truth, val_truth)
            )
            self.model.fit(
                self.matrix(table),
                y,
                eval_set=[(self.matrix(val_table), y_val)],
                eval_metric=["logloss" if contest.data.classification else "mse"],
                patience=20,
                compute_importance=False,
            )

    training, held_out = map(contest.data.take, astuple(contest.folds[0]))
    start = time.perf_counter()
    peer = Peer(random_state=contest.seed).fit(training, training.y)
    middle = time.perf_counter()
    matrix = peer.matrix(held_out.table)
    if contest.data.classification:
        predictions = peer.model.predict_proba(matrix).astype(np.float64)
    else:
        predictions = peer.target_.decode(peer.model.predict(matrix))
    return Outcome(predictions, middle - start, time.perf_counter() - middle)


def hardware(model: str, device: str) -> str:
    if device == "cpu" or model in ("baseline", "linear", "lightgbm", "catboost"):
        return machine()
    import torch

    return f"{machine()}, {torch.cuda.get_device_name() if device == 'cuda' else device} on offer"


def measure(name: str, contest: Contest, options: argparse.Namespace) -> dict[str, tuple[Outcome, str]]:
    folder = RESULTS / "rivals" / name
    folder.mkdir(parents=True, exist_ok=True)
    found = {}
    for model in models_for(contest):
        path = folder / f"{model}.npz"
        wanted = options.models is None or model in options.models
        if model in options.redo or (wanted and not path.exists()):
            made = run_peer(contest) if model == PEER else run_model(model, contest, options.time_limit)
            if isinstance(made, str):
                print(f"{name}, {model}: {made}", flush=True)
                continue
            np.savez(path, truth=contest.truth, machine=hardware(model, contest.device), **vars(made))
        if path.exists():
            kept = np.load(path)
            if not np.array_equal(kept["truth"], contest.truth):
                raise SystemExit(f"{path} is of another split. Pass --redo {model}.")
            outcome = Outcome(kept["predictions"], float(kept["fit_seconds"]), float(kept["predict_seconds"]))
            found[model] = outcome, str(kept["machine"])
    return found


def show_ranking(name: str, contest: Contest, found: dict[str, tuple[Outcome, str]]) -> None:
    outcomes = {model: outcome for model, (outcome, _) in found.items() if model != PEER}
    comparison = rank(contest.given_target, contest.held_out, outcomes)
    metrics = [metric for metric in comparison.metric_names if metric in SHOWN_METRICS]
    machines = list(dict.fromkeys(where for _, where in found.values()))
    print(
        f"### {name}: {len(contest.folds[0].training):,} rows to train on, {len(contest.truth):,} to score\n"
    )
    print_table(
        ["model", *metrics, "fit s", "predict s", "difference (95% interval)", "verdict", "machine"],
        [
            [
                row["name"],
                *("" if row[metric] is None else f"{row[metric]:.4f}" for metric in metrics),
                f"{row['seconds']:.1f}",
                f"{row['predict_seconds']:.2f}",
                "{difference:.4f} ({difference_low:.4f} to {difference_high:.4f})".format(**row),
                row["verdict"],
                machines.index(found[row["name"]][1]) + 1,
            ]
            for row in comparison.ranking.iter_rows(named=True)
        ],
    )
    print(*(f"{number}. {where}" for number, where in enumerate(machines, 1)), "", sep="\n")


def show_credibility(scores: dict[tuple[str, str], dict]) -> None:
    rows = []
    for name, metric in PEER_ERRORS:
        if (name, "tabnet") in scores and (name, PEER) in scores:
            ours, theirs = (
                1 - each["accuracy"] if metric == "error rate" else each[metric]
                for each in (scores[name, "tabnet"], scores[name, PEER])
            )
            target = f"at most 1.05 × {PEER}'s {theirs:.4f}"
            rows.append(["tabnet", name, metric, f"{ours:.4f}", target, verdict(ours <= 1.05 * theirs)])
        else:
            rows.append(["tabnet", name, metric, "", f"at most 1.05 × {PEER}'s", "not run"])
    for name, model, metric, floor in FLOORS:
        value = scores.get((name, model), {}).get(metric)
        measured, result = ("", "not run") if value is None else (f"{value:.4f}", verdict(value >= floor))
        rows.append([model, name, metric, measured, f"at least {floor:.2f}", result])
    print_table(["rival", "data", "metric", "measured", "target", ""], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--models", nargs="*", help="run only these; with none, just print what is stored")
    parser.add_argument("--redo", nargs="+", default=(), help="run these even if they have a result")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--time-limit", type=float, default=3600)
    parser.add_argument("--transformer", default=DEFAULT_TRANSFORMER)
    parser.add_argument("--fashion", type=Path, default=FASHION)
    options = parser.parse_args()
    scores = {}
    for name in options.data:
        contest = replace(load(name, options.fashion), device=options.device, transformer=options.transformer)
        found = measure(name, contest, options)
        show_ranking(name, contest, found)
        for model, (outcome, _) in found.items():
            scores[name, model] = score(contest.target, contest.truth, outcome.predictions)
    show_credibility(scores)


if __name__ == "__main__":
    main()

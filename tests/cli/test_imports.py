"""scikit-learn takes longer to import than a small table takes to fit."""

import subprocess
import sys

import pytest
from scale_data import shop_table

import plainnet

PROGRAM = """
import sys
from plainnet.cli import main
try:
    main(sys.argv[2:])
finally:
    print("imported:", *sorted(set(sys.argv[1].split()) & sys.modules.keys()))
"""
NEVER = "sklearn scipy.stats pandas torch"


def test_a_fit_and_its_report_need_no_scikit_learn_and_save_the_estimators_own_file(tmp_path):
    shop_table(200).drop("sales").write_csv(tmp_path / "rows.csv")
    flags = ("--target", "grade", "--effort", "quick", "--out", "m.plainnet", "--report", "r.html")
    command = [sys.executable, "-c", PROGRAM, NEVER, "fit", "rows.csv", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "imported:"
    model = plainnet.load(tmp_path / "m.plainnet")
    assert type(model) is plainnet.MLPClassifier
    assert model.get_params() == plainnet.MLPClassifier(effort="quick", random_state=0).get_params()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("imports"), shop_table(200).drop("sales")
    rows.write_csv(folder / "rows.csv")
    plainnet.MLPClassifier(effort="quick", n_jobs=1).fit(rows, "grade").save(folder / "mlp.plainnet")
    plainnet.SoftmaxRegression().fit(rows, "grade").save(folder / "linear.plainnet")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "evaluate mlp.plainnet rows.csv --against linear.plainnet",
        "inspect mlp.plainnet",
        "inspect linear.plainnet",
        "inspect rows.csv",
    ],
)
def test_evaluate_and_inspect_load_nothing_that_only_training_or_drawing_needs(folder, command):
    barred = f"{NEVER} numba matplotlib scipy.optimize scipy.linalg"
    said = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, barred, *command.split()], cwd=folder, text=True
    )
    assert said.splitlines()[-1] == "imported:"

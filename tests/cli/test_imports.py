"""scikit-learn takes longer to import than a small table takes to fit."""

import subprocess
import sys

from scale_data import shop_table

import plainnet

PROGRAM = """
import sys
from plainnet.cli import main
try:
    main(sys.argv[1:])
finally:
    print("imported:", *sorted({"sklearn", "scipy.stats", "pandas", "torch"} & sys.modules.keys()))
"""


def test_a_fit_and_its_report_need_no_scikit_learn_and_save_the_estimators_own_file(tmp_path):
    shop_table(200).drop("sales").write_csv(tmp_path / "rows.csv")
    flags = ("--target", "grade", "--effort", "quick", "--out", "m.plainnet", "--report", "r.html")
    command = [sys.executable, "-c", PROGRAM, "fit", "rows.csv", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "imported:"
    model = plainnet.load(tmp_path / "m.plainnet")
    assert type(model) is plainnet.MLPClassifier
    assert model.get_params() == plainnet.MLPClassifier(effort="quick", random_state=0).get_params()

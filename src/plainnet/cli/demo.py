"""`plainnet demo`."""

import tempfile
from contextlib import chdir

from typer import Context

from plainnet.cli.output import show


def demo(context: Context) -> None:
    """Train, save and predict on real data, with no download."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    def run(*arguments: str) -> None:
        show(f"\n$ plainnet {' '.join(arguments)}\n")
        context.find_root().command.main(arguments, standalone_mode=False)

    source = load_breast_cancer()
    # Ten measurements of the cell nuclei in a biopsy image, each at its worst.
    tumours = pl.DataFrame(source.data[:, 20:], schema=source.feature_names[20:].tolist(), orient="row")
    tumours = tumours.with_columns(diagnosis=source.target_names[source.target]).with_row_index("id", 1)
    new = pl.col("id") % 100 == 0
    show(f"The Wisconsin breast cancer data ({tumours.height} biopsies), as shipped with scikit-learn.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        tumours.filter(~new).write_csv("tumours.csv")
        tumours.filter(new).write_csv("new.csv")
        run("fit", "tumours.csv", "--target", "diagnosis", "--out", "tumours.plainnet")
        run("predict", "tumours.plainnet", "new.csv", "--keep", "id", "--keep", "diagnosis")
    show("\nNow on your own data: plainnet fit FILE --target COLUMN --out model.plainnet")

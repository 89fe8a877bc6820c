"""`plainnet fit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from plainnet.cli.columns import describe_columns, show_columns, show_image_shape
from plainnet.cli.options import (
    AsJson,
    Data,
    Seed,
    Target,
    Task,
    Test,
    column_flags,
    reading_flags,
    split_flags,
    with_flags,
)
from plainnet.cli.output import show, show_json, show_scores, tell
from plainnet.cli.reporting import Report, report_flag
from plainnet.cli.settings import model_flags
from plainnet.data.options import ColumnChoices, ReadOptions, SplitBy
from plainnet.support.errors import require
from plainnet.support.files import check_output

if TYPE_CHECKING:
    from plainnet.workflows.fitting import Outcome
    from plainnet.workflows.labelled import Labelled

TEST_FRACTION = 0.2


@with_flags(
    by=split_flags, report=report_flag, choices=column_flags, reading=reading_flags, settings=model_flags
)
def fit(
    data: Data,
    *,
    target: Target = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the model here.")] = None,
    model: Annotated[Literal["mlp", "linear"], Option(help="The kind of model.")] = "mlp",
    task: Task = None,
    test: Test = None,
    test_fraction: Annotated[
        float | None,
        Option(metavar="SHARE", help=f"The share of rows to score on.  [default: {TEST_FRACTION}]"),
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="After scoring, train the saved model on every row.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    by: SplitBy | None,
    report: Report | None,
    choices: ColumnChoices,
    reading: ReadOptions,
    settings: dict[str, Any],
) -> None:
    """Train a model, score it on held-out rows, and save it."""
    require(test is None or test_fraction is None, "Give --test or --test-fraction, not both.")
    require(
        test_fraction is None or 0 < test_fraction < 1,
        "--test-fraction must be above 0 and below 1. To train the saved model on every row, pass --refit.",
    )
    require(out is not None or not refit, "--refit trains the model that is saved, so it needs --out.")
    if out is not None:
        check_output(out, [data, test])
    if report:
        report.check(data, test, out=out)

    from plainnet.workflows.fitting import (
        check_given_split,
        fit_and_score,
        new_estimator,
        split,
        warn_of_leaks,
    )
    from plainnet.workflows.labelled import load_for_scoring, load_labelled

    labelled = load_labelled(data, target, reading, choices, task, by)
    estimator = new_estimator(model, labelled, settings, seed, verbose=sys.stderr.isatty())
    if test is None:
        train, held_out = split(labelled, test_fraction or TEST_FRACTION, seed)
        everything = labelled if refit else None
    else:
        train = labelled
        held_out = load_for_scoring(
            test, labelled.target, reading, labelled.rows.schema, labelled.classes(), labelled.keys
        )
        check_given_split(train, held_out)
        everything = train.joined(held_out) if refit else None
    if not as_json:
        show_data(labelled)
    warn_of_leaks(labelled)
    outcome = fit_and_score(estimator, train, held_out, everything)
    if out is not None:
        outcome.estimator.save(out)

    if as_json:
        scores = {"metrics": outcome.metrics, "baseline": outcome.baseline}
        show_json({"task": outcome.task, "rows": len(labelled.y), **scores, "seconds": outcome.seconds})
    else:
        show_outcome(outcome)
    if out is None:
        tell("The model was not saved. To keep it, pass --out FILE.plainnet.")
    else:
        tell(f"Saved {out}" + (f", trained again on all {len(everything.y):,} rows." if everything else "."))
    if report:  # on the model that never saw the held-out rows
        remark = "The saved model was then trained afresh on every row." if refit else ""
        report.on_model(estimator, held_out, train, remark)


def show_data(labelled: "Labelled") -> None:
    from plainnet.data.names import counted, listed

    if labelled.rows.schema.kind == "images":
        show_image_shape(labelled.rows.schema)
    else:
        show_columns(describe_columns(labelled.rows))
    classes = labelled.classes()
    what = "a number" if classes is None else f"one of {listed(classes.tolist())}"
    show(f"\nPredicting {labelled.target!r}, {what}, from {counted(len(labelled.y), 'row')}.")
    sys.stdout.flush()


def show_outcome(outcome: "Outcome") -> None:
    show(
        f"Trained on {outcome.train_rows:,} in {outcome.seconds:.1f} s ({outcome.task}), "
        f"and scored on {outcome.test_rows:,} others:\n"
    )
    show_scores({type(outcome.estimator).__name__: outcome.metrics, "constant guess": outcome.baseline})

"""`plainnet fit`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from plainnet.cli.columns import describe_columns, show_columns, show_image_shape
from plainnet.cli.options import (
    AsJson,
    Data,
    Seed,
    Task,
    Test,
    column_flags,
    reading_flags,
    role_flags,
    split_flags,
    stream_flags,
    with_flags,
)
from plainnet.cli.output import decision, show, show_decision, show_json, show_scores, tell
from plainnet.cli.reporting import Report, model_report_flags
from plainnet.cli.settings import model_flags
from plainnet.io.options import ColumnChoices, ReadOptions, Roles, SplitBy, Streaming
from plainnet.support.errors import require
from plainnet.support.files import check_output, make_folder
from plainnet.support.launch import Launch, current_launch
from plainnet.support.wording import counted, listed

if TYPE_CHECKING:
    from plainnet.datasets.dataset import Dataset

TEST_FRACTION = 0.2


@with_flags(
    by=split_flags,
    roles=role_flags,
    report=model_report_flags,
    choices=column_flags,
    reading=reading_flags,
    streaming=stream_flags,
    settings=model_flags,
)
def fit(
    data: Data,
    *,
    target: Annotated[
        list[str] | None, Option(metavar="COL", help="The column to predict. Repeatable. Images need none.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the model here.")] = None,
    model: Annotated[Literal["mlp", "linear", "blend"], Option(help="The kind of model.")] = "mlp",
    task: Task = None,
    test: Test = None,
    test_fraction: Annotated[
        float | None,
        Option(metavar="SHARE", help=f"The share of rows to score on.  [default: {TEST_FRACTION}]"),
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="After scoring, train the saved model on every row.")
    ] = False,
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Save progress here. The same command continues from it.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    by: SplitBy | None,
    roles: Roles,
    report: Report | None,
    choices: ColumnChoices,
    reading: ReadOptions,
    streaming: Streaming,
    settings: dict[str, Any],
) -> None:
    """Train a model, score it on held-out rows, and save it."""
    require(test is None or test_fraction is None, "Give --test or --test-fraction, not both.")
    require(
        test_fraction is None or 0 < test_fraction < 1,
        "--test-fraction must be above 0 and below 1. To train the saved model on every row, pass --refit.",
    )
    require(out is not None or not refit, "--refit trains the model that is saved, so it needs --out.")
    launch = current_launch()
    if model != "mlp":
        require(checkpoint is None, "--checkpoint is for the MLP. Trees and linear solvers keep no state.")
        require(launch.size == 1, f"Only the MLP trains across ranks. Run --model {model} without torchrun.")
    if {"loss", "exposure"} & settings.keys():  # so that a few distinct counts are not taken for classes
        task = task or "regression"
    if "exposure" in settings:
        choices = (*choices, (settings["exposure"], "number"))
    if not launch.rank:
        _check_outputs([data, test], out, report, checkpoint)

    from plainnet.api.fitting import fit_and_score, new_estimator, open_split
    from plainnet.evaluation.leaks import warn_of_leaks
    from plainnet.evaluation.scored import named_outputs
    from plainnet.training.targets import fit_target

    with _ranks(launch, settings):
        held_out = test or test_fraction or TEST_FRACTION
        split = open_split(
            data,
            held_out,
            target or [None],
            reading,
            streaming,
            choices=choices,
            task=task,
            by=by,
            refit=refit,
            seed=seed,
            checkpoint=checkpoint,
            roles=roles,
            whole_photos="pretrained" in settings,
        )
        settings |= {} if checkpoint is None else {"checkpoint": str(checkpoint)}
        estimator = new_estimator(model, split.shown, settings, seed, verbose=sys.stderr.isatty())
        if not as_json:
            show_data(split.shown)
        if report and report.class_names:  # refused now, and not after training
            named_outputs(fit_target(split.train), report.class_names)
        warn_of_leaks(split.shown)
        outcome = fit_and_score(estimator, split)
    if outcome is None:
        return
    if out is not None:
        outcome.estimator.save(out)

    scoring, task_name = outcome.scoring, estimator.model_.target.kind
    if as_json:
        rows = split.train.rows + (scoring.rows if test is None else 0)
        scores = {"metrics": scoring.metrics, "baseline": scoring.baseline}
        show_json(
            {"task": task_name, "rows": rows, **scores, "seconds": outcome.seconds}
            | decision(estimator.model_.target)
        )
    else:
        show(
            f"Trained on {split.train.rows:,} in {outcome.seconds:.1f} s ({task_name}), "
            f"and scored on {scoring.rows:,} others:\n"
        )
        show_scores({type(estimator).__name__: scoring.metrics, "constant guess": scoring.baseline})
        show_decision(estimator.model_.target)
        if model == "linear":
            show(f"\n{outcome.estimator.summary()}")
    if out is None:
        tell("The model was not saved. To keep it, pass --out FILE.plainnet.")
    else:
        tell(f"Saved {out}" + (f", trained again on all {outcome.rows:,} rows." if refit else "."))
    if report:  # on the model that never saw the held-out rows
        remark = "The saved model was then trained afresh on every row." if refit else ""
        report.on_model(estimator, scoring, split.train, remark)


def _check_outputs(
    inputs: list[Path | None], out: Path | None, report: Report | None, checkpoint: Path | None
) -> None:
    if out is not None:
        check_output(out, inputs)
    if report:
        report.check(*inputs, out=out)
    if checkpoint is not None:
        make_folder(checkpoint)


def _ranks(launch: Launch, settings: dict[str, Any]) -> AbstractContextManager[None]:
    if launch.size == 1:
        return nullcontext()
    from plainnet.engines.torch.ranks import join_ranks

    return join_ranks(launch, settings.get("device", "auto"))


def show_data(data: "Dataset") -> None:
    if data.table.schema.kind == "images":
        show_image_shape(data.table.schema)
    else:
        show_columns(describe_columns(data.table))
    what = "a number" if data.y.ndim == 1 else "each 0 or 1" if data.classification else "numbers"
    what = what if data.classes is None else f"one of {listed(data.classes.tolist())}"
    what = f"any of the tags {listed(data.tags.names)}" if data.tags else what
    source = f"a stream of {data.rows:,} training rows" if data.stream else counted(data.rows, "row")
    show(f"\nPredicting {data.name!r}, {what}, from {source}.")
    sys.stdout.flush()

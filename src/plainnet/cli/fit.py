"""`plainnet fit`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from plainnet.cli.columns import describe_columns, show_columns, show_image_shape
from plainnet.cli.options import (
    AsJson,
    By,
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
from plainnet.cli.output import decision, show, show_evaluation, show_label_thresholds, tell
from plainnet.cli.reporting import Report, model_page, model_report_flags
from plainnet.cli.settings import model_flags
from plainnet.io.options import ColumnChoices, ReadOptions, Roles, SplitBy, Streaming
from plainnet.support.collector import making_lasting_objects
from plainnet.support.errors import require
from plainnet.support.files import check_output, require_distinct_outputs
from plainnet.support.launch import Launch, current_launch
from plainnet.support.wording import counted, listed

if TYPE_CHECKING:
    from plainnet.api.fitting import Fitted, Split
    from plainnet.datasets.dataset import Dataset
    from plainnet.evaluation.result import Evaluation
    from plainnet.parameters.declaring import Parameters
    from plainnet.training.runtime import Runtime

TEST_FRACTION = 0.2


@with_flags(
    split_by=split_flags,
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
    model: Annotated[
        Literal["mlp", "additive", "linear", "blend"], Option(help="The kind of model.")
    ] = "mlp",
    task: Task = None,
    test: Test = None,
    test_fraction: Annotated[
        float | None,
        Option(metavar="SHARE", help=f"The share of rows to score on.  [default: {TEST_FRACTION}]"),
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=2, metavar="N", help="Cross-validate, and train the saved model on every row."),
    ] = None,
    predictions: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the predictions for the scored rows: with --folds, for all."),
    ] = None,
    by: By = None,
    refit: Annotated[
        bool, Option("--refit", help="After scoring, train the saved model on every row.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    split_by: SplitBy | None,
    roles: Roles,
    report: Report | None,
    choices: ColumnChoices,
    reading: ReadOptions,
    streaming: Streaming,
    settings: dict[str, Any],
) -> None:
    """Train a model, score it on held-out rows, and save it."""
    launch = current_launch()
    _check_flags(test, test_fraction, refit and out is None, model, launch)
    if folds:
        _check_folds(test, test_fraction, settings, launch)
    if folds or predictions:
        require(
            not streaming.wanted,
            "--folds and --predictions need all the rows at once, so they cannot stream.",
        )
        streaming = Streaming(wanted=False)
    if {"loss", "exposure"} & settings.keys():  # so that a few distinct counts are not taken for classes
        task = task or "regression"
    if "exposure" in settings:
        choices = (*choices, (settings["exposure"], "number"))
    if not launch.rank:
        _check_outputs([data, test], out, predictions, report)

    with _compiling_early(model, launch, settings):
        with making_lasting_objects():
            from plainnet.api.dividing import Source
            from plainnet.api.fitting import (
                TrainingFile,
                fit_and_score,
                fit_in_folds,
                new_parameters,
                open_folds,
                open_split,
            )
            from plainnet.training.advice import tell_of_positive_class
            from plainnet.training.checkpoints import Checkpoint
            from plainnet.training.requests import runtime_of, save_model

        file = TrainingFile(
            data,
            target or [None],
            reading,
            streaming,
            choices,
            task,
            replace(roles, by=split_by, id_column=report.id_column if report else None),
            "pretrained" in settings,
        )
        with _joining_ranks(launch, settings) as share_out:
            checkpoint = Checkpoint.at(None if model == "linear" else settings.get("checkpoint"))
            if folds:
                split = open_folds(file, folds, seed)
            else:
                split = open_split(file, test or test_fraction or TEST_FRACTION, seed, refit, checkpoint)
            parameters = new_parameters(model, split.shown, settings, seed, verbose=sys.stderr.isatty())
            if not as_json:
                show_data(split.shown)
            if report:
                report.check_class_names(split.train)
            segments = Source.in_file(split.test, test or data, reading).named_segments(by) if by else None
            if folds:
                fitted: Fitted | None = fit_in_folds(parameters, split, keep=out is not None)
            else:
                fitted = fit_and_score(parameters, split, share_out(runtime_of(parameters)), checkpoint)
    if fitted is None:
        return
    if out is not None and fitted.kept:
        save_model(out, parameters, fitted.kept)
    fitted = replace(fitted, trial=replace(fitted.trial, by=segments))
    evaluation = _evaluation(fitted, split, parameters, report, has_test_file=test is not None)
    show_evaluation(evaluation, as_json)
    if as_json:
        tell_of_positive_class(fitted.trial.target)
    else:
        _show_model(fitted)
    _tell_of_saving(out, fitted, split.everything is not None)
    if predictions is not None:
        _write_predictions(evaluation, predictions)
    if report:
        report.write(evaluation)


def _check_flags(
    test: Path | None, test_fraction: float | None, refit_unsaved: bool, model: str, launch: Launch
) -> None:
    require(test is None or test_fraction is None, "Give --test or --test-fraction, not both.")
    require(
        test_fraction is None or 0 < test_fraction < 1,
        "--test-fraction must be above 0 and below 1. To train the saved model on every row, pass --refit.",
    )
    require(not refit_unsaved, "--refit trains the model that is saved, so it needs --out.")
    require(
        model in ("mlp", "additive") or launch.size == 1,
        f"Only the MLP trains across ranks. Run --model {model} without torchrun.",
    )


def _check_folds(
    test: Path | None, test_fraction: float | None, settings: dict[str, Any], launch: Launch
) -> None:
    require(test is None and test_fraction is None, "Give only one of --folds, --test and --test-fraction.")
    require("checkpoint" not in settings, "--checkpoint holds one fit, so it cannot be used with --folds.")
    require(launch.size == 1, "Folds are not trained across ranks. Run --folds without torchrun.")


def _check_outputs(
    inputs: list[Path | None], out: Path | None, predictions: Path | None, report: Report | None
) -> None:
    outputs = {"--out": out, "--predictions": predictions, "--report": report.path if report else None}
    require_distinct_outputs(outputs)
    for path in filter(None, outputs.values()):
        check_output(path, inputs)
    if predictions is not None:
        from plainnet.io.writing import check_table_name

        check_table_name(predictions)


def _compiling_early(model: str, launch: Launch, settings: dict[str, Any]) -> AbstractContextManager[None]:
    """On a machine's first fit, the other cores compile while this one imports and reads."""
    from plainnet.engines.fused.head_start import head_start

    on_one_cpu = launch.size == 1 and settings.get("device", "auto") in ("auto", "cpu")
    return head_start(settings.get("n_jobs")) if on_one_cpu and model != "linear" else nullcontext()


@contextmanager
def _joining_ranks(launch: Launch, settings: dict[str, Any]) -> Iterator[Callable[["Runtime"], "Runtime"]]:
    """Under torchrun, join the other ranks. Yields the way from a lone process's runtime to this one's."""
    if launch.size == 1:
        yield lambda runtime: runtime
        return
    from plainnet.ranks.engines import across_ranks
    from plainnet.ranks.group import join_ranks

    with join_ranks(launch, settings.get("device", "auto")) as ranks:
        yield lambda runtime: across_ranks(runtime, ranks, "n_jobs" in settings)


def _evaluation(
    fitted: "Fitted", split: "Split", parameters: "Parameters", report: Report | None, has_test_file: bool
) -> "Evaluation":
    """Of the model that never saw the held-out rows, even if another is saved."""
    trial, rows = fitted.trial, split.train.rows
    took = f"in {fitted.seconds:.1f} s ({trial.target.kind})"
    if split.folds:
        heading = (
            f"Trained in {len(split.folds)} folds {took}, and scored on {trial.rows:,} rows out of fold:"
        )
    else:
        heading = f"Trained on {rows:,} {took}, and scored on {trial.rows:,} others:"
        rows += 0 if has_test_file else trial.rows
    remark = (
        "The saved model was then trained afresh on every row." if split.everything and fitted.kept else ""
    )
    page = model_page(report, trial, parameters._values(), None if split.folds else split.train, remark)
    facts = {"rows": rows, "baseline": fitted.baseline, "seconds": fitted.seconds, **decision(trial.target)}
    return trial.evaluation(page, heading, fitted.baseline, facts)


def _show_model(fitted: "Fitted") -> None:
    if fitted.kept is None:
        return
    show_label_thresholds(fitted.kept.target)
    if statistics := fitted.kept.record.linear:
        from plainnet.evaluation.summary import summarise

        show(f"\n{summarise(fitted.kept, statistics)}")


def _write_predictions(evaluation: "Evaluation", path: Path) -> None:
    from plainnet.io.writing import write_table

    rows = write_table([evaluation.predictions.drop("model")], path)
    tell(f"Wrote {counted(rows, 'prediction')} to {path}.")


def _tell_of_saving(out: Path | None, fitted: "Fitted", refit: bool) -> None:
    if out is None:
        tell("The model was not saved. To keep it, pass --out FILE.plainnet.")
    elif refit:
        tell(f"Saved {out}, trained again on all {fitted.rows:,} rows.")
    else:
        tell(f"Saved {out}.")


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

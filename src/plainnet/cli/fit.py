"""`plainnet fit`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from plainnet.support.files import check_output
from plainnet.support.launch import Launch, current_launch
from plainnet.support.wording import counted, listed

if TYPE_CHECKING:
    from plainnet.api.fitting import Fitted
    from plainnet.datasets.dataset import Dataset
    from plainnet.training.runtime import Runtime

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
    model: Annotated[
        Literal["mlp", "additive", "linear", "blend"], Option(help="The kind of model.")
    ] = "mlp",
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
    if {"loss", "exposure"} & settings.keys():  # so that a few distinct counts are not taken for classes
        task = task or "regression"
    if "exposure" in settings:
        choices = (*choices, (settings["exposure"], "number"))
    if not launch.rank:
        _check_outputs([data, test], out, report)

    from plainnet.api.fitting import TrainingFile, fit_and_score, new_parameters, open_split
    from plainnet.training.checkpoints import Checkpoint
    from plainnet.training.requests import runtime_of, save_model

    file = TrainingFile(
        data,
        target or [None],
        reading,
        streaming,
        choices,
        task,
        replace(roles, by=by, id_column=report.id_column if report else None),
        "pretrained" in settings,
    )
    with _joining_ranks(launch, settings) as share_out:
        checkpoint = Checkpoint.at(None if model == "linear" else settings.get("checkpoint"))
        split = open_split(file, test or test_fraction or TEST_FRACTION, seed, refit, checkpoint)
        parameters = new_parameters(model, split.shown, settings, seed, verbose=sys.stderr.isatty())
        if not as_json:
            show_data(split.shown)
        if report:
            report.check_class_names(split.train)
        fitted = fit_and_score(parameters, split, share_out(runtime_of(parameters)), checkpoint)
    if fitted is None:
        return
    if out is not None:
        save_model(out, parameters, fitted.kept)
    if as_json:
        _show_as_json(fitted, split.train.rows + (fitted.scoring.rows if test is None else 0))
    else:
        _show_result(fitted, parameters.estimator_name, split.train.rows)
    _tell_of_saving(out, fitted, refit)
    if report:  # on the model that never saw the held-out rows
        remark = "The saved model was then trained afresh on every row." if refit else ""
        report.on_model(fitted.scored, parameters._values(), fitted.scoring, split.train, remark)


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


def _check_outputs(inputs: list[Path | None], out: Path | None, report: Report | None) -> None:
    if out is not None:
        check_output(out, inputs)
    if report:
        report.check(*inputs, out=out)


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


def _show_as_json(fitted: "Fitted", rows: int) -> None:
    from plainnet.training.advice import tell_of_positive_class

    target, scoring = fitted.scored.target, fitted.scoring
    tell_of_positive_class(target)
    scores = {"metrics": scoring.metrics, "baseline": scoring.baseline}
    show_json({"task": target.kind, "rows": rows, **scores, "seconds": fitted.seconds} | decision(target))


def _show_result(fitted: "Fitted", estimator_name: str, training_rows: int) -> None:
    target, scoring = fitted.scored.target, fitted.scoring
    show(
        f"Trained on {training_rows:,} in {fitted.seconds:.1f} s ({target.kind}), "
        f"and scored on {scoring.rows:,} others:\n"
    )
    show_scores({estimator_name: scoring.metrics, "constant guess": scoring.baseline})
    show_decision(target)
    if statistics := fitted.kept.record.linear:
        from plainnet.evaluation.summary import summarise

        show(f"\n{summarise(fitted.kept, statistics)}")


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

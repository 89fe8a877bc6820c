"""`plainnet compare`."""

from typing import Annotated

from typer import Exit, Option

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
from plainnet.cli.output import show_evaluation, tell
from plainnet.cli.reporting import Report, report_flag
from plainnet.io.options import ColumnChoices, ReadOptions, Roles, SplitBy
from plainnet.support.errors import require

_MODELS = (
    "baseline, linear, additive, mlp, blend, lightgbm, catboost, tabnet, tabtransformer, cnn, lstm, rnn, "
    "transformer"
)


@with_flags(by=split_flags, report=report_flag, choices=column_flags, reading=reading_flags)
def compare(
    data: Data,
    *,
    target: Target = None,
    models: Annotated[
        str | None, Option(metavar="A,B", help=f"Some of {_MODELS}.  [default: those that suit the data]")
    ] = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="Rank by this, such as mae, auc or f1.  [default: rmse or log_loss]"),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that precision, recall and f1 are about.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="Weigh each row by this column.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate, and so score every row.")] = None,
    test: Test = None,
    test_fraction: Annotated[
        float | None, Option(metavar="SHARE", help="The share of rows to score on.  [default: 0.2]")
    ] = None,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For each rival, over all folds.")] = 600,
    transformer: Annotated[
        str | None,
        Option(metavar="NAME", help="Also fine-tune this pretrained model: a hub name or a folder."),
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or mps, for the networks.")] = "auto",
    task: Task = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    by: SplitBy | None,
    report: Report | None,
    choices: ColumnChoices,
    reading: ReadOptions,
) -> None:
    """Rank the MLP against other models on the same held-out rows."""
    require(
        sum(choice is not None for choice in (folds, test, test_fraction)) <= 1,
        "Give only one of --folds, --test and --test-fraction.",
    )
    if report:
        report.check(data, test)

    from plainnet.comparison import compare as comparison
    from plainnet.comparison.models import failed_throughout, named_models
    from plainnet.datasets.files import load_dataset, load_for_scoring
    from plainnet.datasets.reader import Expected

    names = None if models is None else named_models(models)
    labelled = load_dataset(data, [target], reading, choices, task, Roles(weight, by=by))
    held_out = test and load_for_scoring(test, reading, Expected.like(labelled))
    result = comparison.compare(
        labelled,
        labelled.y,
        models=names,
        metric=metric,
        pos_label=positive,
        folds=folds,
        test_fraction=test_fraction,
        X_test=held_out,
        y_test=held_out.y if held_out else None,
        time_limit=time_limit,
        transformer=transformer,
        device=device,
        random_state=seed,
    )
    show_evaluation(result, as_json)
    if report:
        from plainnet.comparison.report import write_comparison

        write_comparison(result, labelled.name, labelled.rows, report.command, report.path)
        report.announce()
    if fault := failed_throughout(dict(result.ranking.select("name", "error").rows()), names is not None):
        tell(f"Error: {fault}")
        raise Exit(1)

"""`plainnet inspect`."""

from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from plainnet.cli.columns import describe_columns, show_columns, show_image_shape
from plainnet.cli.options import AsJson, column_flags, reading_flags, with_flags
from plainnet.cli.output import decision, figure, show, show_decision, show_json, show_table
from plainnet.io.options import ColumnChoices, ReadOptions
from plainnet.parameters.table import Perceptron
from plainnet.support.wording import counted, listed

if TYPE_CHECKING:
    from plainnet.estimators.saved import SavedModel
    from plainnet.model.file import OpenedFile


@with_flags(choices=column_flags, reading=reading_flags)
def inspect(
    path: Annotated[
        Path, Argument(metavar="DATA_OR_MODEL", help="Data in any form that fit takes, or a model.")
    ],
    *,
    as_json: AsJson = False,
    choices: ColumnChoices,
    reading: ReadOptions,
) -> None:
    """Show how data is read and typed, or what a model expects."""
    from plainnet.io.sources import is_image_source

    if _is_model(path):
        _inspect_file(path, as_json)
    elif is_image_source(path):
        _inspect_images(path, as_json)
    else:
        _inspect_table(path, choices, reading, as_json)


def _is_model(path: Path) -> bool:
    if path.suffix.lower() == ".plainnet":
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(9)[4:] == b"\0\0\0\0{"  # safetensors: a 64-bit length, then JSON
    except OSError:
        return False  # the reader will say what is wrong


def _inspect_table(path: Path, choices: ColumnChoices, reading: ReadOptions, as_json: bool) -> None:
    from plainnet.columns.inputs import assemble, type_frame
    from plainnet.columns.schema import Schema
    from plainnet.datasets.reader import chosen_types
    from plainnet.datasets.reading import read_cells

    cells = read_cells(path, reading)
    length = cells.frame.length
    typed = type_frame(cells.frame, chosen_types(choices, cells.frame.names), cells.formats)
    schema = Schema("frame", tuple(column for column, _ in typed.values()))
    table = assemble(schema, length, [typed[column.name][1] for column in schema.used])
    columns = describe_columns(table)
    for column in columns:
        if column["missing"] is None:
            values = typed[column["name"]][1]
            column["missing"] = (values.fill_nan(None) if values.dtype.is_float() else values).null_count()
    if as_json:
        show_json(
            {"rows": length, "columns": [{k: c[k] for k in ("name", "type", "missing")} for c in columns]}
        )
        return
    show(f"{counted(length, 'row')} and {counted(len(columns), 'column')}: {cells.layout}.\n")
    show_columns(columns)


def _inspect_images(path: Path, as_json: bool) -> None:
    from collections import Counter

    from plainnet.columns.inputs import infer_table
    from plainnet.io.images.reading import read_pixels

    found = read_pixels(path)
    if as_json:
        show_json({"rows": len(found.images), "columns": []})
        return
    show_image_shape(infer_table(found.images).schema)
    show(f"{counted(len(found.images), 'image')}. {found.why_unlabelled}".strip())
    if found.labels is not None:
        show()
        show_table(["class", "images"], sorted(Counter(found.labels.tolist()).items()), right=[1])


def _inspect_file(path: Path, as_json: bool) -> None:
    from plainnet.estimators.saved import SavedModel
    from plainnet.model.file import FORECASTER, OpenedFile

    file = OpenedFile(path)
    if file.estimator == FORECASTER:
        _inspect_forecaster(file, as_json)
    else:
        _inspect_model(SavedModel.of(file), as_json)


def _inspect_forecaster(file: "OpenedFile", as_json: bool) -> None:
    from plainnet.estimators.forecaster import Forecaster
    from plainnet.forecasting.descriptions import describe_layout

    forecaster = Forecaster._from_file(file)
    about, candidates = describe_layout(forecaster.model_.layout), forecaster.candidates_
    if as_json:
        show_json({"model": type(forecaster).__name__, **about, "candidates": candidates.to_dicts()})
        return
    horizon = counted(about["horizon"], "step")
    show(
        f"Forecaster for {listed(about['targets'])}, with a step {about['frequency']}, and {horizon} ahead\n"
    )
    show_table(["column", "type", "role", "written"], [list(column.values()) for column in about["columns"]])
    show()
    rows = [[name, *map(figure, figures)] for name, *figures in candidates.rows()]
    show_table(["candidate", "loss", "weight in the median", "in the mean"], rows, right=[1, 2, 3])


def _inspect_model(saved: "SavedModel", as_json: bool) -> None:
    from plainnet.columns.table import written_as
    from plainnet.estimators.saved import candidates_frame
    from plainnet.evaluation.summary import summarise

    model, name = saved.model, saved.parameters.estimator_name
    summary = summarise(model, model.record.linear) if model.record.linear else None
    schema, target = model.schema, model.target
    classes = None if target.is_regression else target.classes.tolist()
    settings, candidates = _settings(saved), model.record.candidates
    generated = model.generated_features
    if as_json:
        columns = [{"name": column.name, "type": column.type} for column in schema.columns]
        about: dict[str, Any] = {
            "model": name,
            "task": target.kind,
            "targets": list(target.names),
        }
        about |= {"classes": classes, "columns": columns, "settings": settings} | decision(target)
        if summary is not None:
            found = summary.coefficients.iter_rows(named=True)
            about["coefficients"] = [
                {key: None if each in (inf, -inf) else each for key, each in row.items()} for row in found
            ]
        if candidates:
            about |= {
                "candidates": candidates_frame(model.record).to_dicts(),
                "generated_features": generated,
            }
        show_json(about)
        return
    show(f"{name} ({target.kind})" + (f" for {listed(target.names)}" if target.names else ""))
    if classes is not None:
        show(f"Classes: {listed(classes, 20)}")
    show_decision(target)
    show()
    if schema.kind == "images":
        show_image_shape(schema)
    elif schema.kind == "sparse":
        show(f"A sparse matrix of {schema.width:,} columns")
    else:
        rows = [[column.name, column.type, "; ".join(written_as(column))] for column in schema.columns]
        show_table(["column", "type", "format"], rows)
    show()
    if summary is not None:
        show(f"{summary}\n")
    if generated:
        show_table(["generated feature"], [[feature] for feature in generated])
        show()
    if len(candidates) > 1:
        rows = [
            [each.name, figure(each.loss), f"{each.weight:.0%}", f"{each.seconds:.1f}"] for each in candidates
        ]
        show_table(["candidate", "held-out error", "weight", "seconds"], rows, right=[1, 2, 3])
        show()
    settings.pop("formulas", None)  # they stand above, as a person would write them
    show_table(["setting", "value"], settings.items())
    history = {key: values for key, values in model.record.history.items() if len(values)}
    if history:
        show()
        rows = [[key, figure(values[0]), figure(values[-1])] for key, values in history.items()]
        last = max(map(len, history.values()))
        show_table(["history", "epoch 1", f"epoch {last}"], rows, right=[1, 2])


def _settings(saved: "SavedModel") -> dict[str, Any]:
    """What training used: the user's parameters, and over them whatever a recipe filled in."""
    settings = {name: value for name, value in saved.parameters._values().items() if value is not None}
    if isinstance(saved.parameters, Perceptron):  # as its `settings_` has them
        settings |= saved.model.record.settings
    settings.pop("verbose", None)
    return settings

"""A path as a `Dataset`, whether it names a table or images, and whether it is loaded or streamed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl

from plainnet.columns.conventions import Formats, WholeFile
from plainnet.columns.photos import FILE
from plainnet.columns.pixels import image_table
from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.reader import Expected, Reader, checked_classes, read_training_cells, report_skipped
from plainnet.datasets.reading import Cells, read_cells
from plainnet.datasets.streaming import is_large
from plainnet.io.images.files import Photo
from plainnet.io.images.reading import ImageSet, file_names, holds_photos, list_photos, read_pixels
from plainnet.io.options import NO_ROLES, ColumnChoices, ReadOptions, Roles, Streaming
from plainnet.io.sources import TableFiles, is_image_source, table_files
from plainnet.support.errors import notice, require
from plainnet.support.wording import either, option


def should_stream(streaming: Streaming, *paths: Path) -> bool:
    if streaming.wanted is False:
        return False
    if any(map(is_image_source, paths)):
        require(
            not streaming.wanted,
            f"{option('stream')} is for CSV and Parquet. Images are always loaded, as bytes.",
        )
        return False
    if streaming.wanted is None and is_large(reduce(TableFiles.followed_by, map(table_files, paths))):
        notice(
            f"The data is large, so it is streamed. {either('stream=False', '--no-stream')} loads it whole."
        )
        return True
    return bool(streaming.wanted)


def load_dataset(
    path: Path,
    targets: Sequence[str | None],
    reading: ReadOptions,
    choices: ColumnChoices = (),
    task: str | None = None,
    roles: Roles = NO_ROLES,
    whole_photos: bool = False,
) -> Dataset:
    """Training data, with each column typed. Image files become small arrays, unless `whole_photos`."""
    if not is_image_source(path):
        cells = read_cells(path, reading)
        data = read_training_cells(cells, targets, choices, task, roles)
        report_skipped(data.name, cells.frame.length, data.rows)
        return data
    require(
        task != "regression", f"Images are sorted into classes, so {option('task', task)} does not apply."
    )
    require(roles.by is None, f"Images have no columns, so {roles.by} does not apply.")
    require(
        not choices and roles == NO_ROLES,
        "Images have no columns to drop, type, weigh by, name rows by or split into tags.",
    )
    if whole_photos and holds_photos(path):
        table, images = load_images(path, Schema("frame", (Column(FILE, "image"),)))
    else:
        images = read_pixels(path)
        table = image_table(images.images, images.tones)
    data = Dataset(table, images.require_labels(), True, ("label",))
    return checked_classes(_named(data, images, np.arange(data.rows)), task)


def _named(data: Dataset, images: ImageSet, rows: np.ndarray) -> Dataset:
    return replace(
        data,
        origins=rows,
        ids=pl.Series("file", images.file_names).gather(rows) if images.file_names else None,
    )


def load_for_scoring(path: Path, reading: ReadOptions, expected: Expected) -> Dataset:
    """Labelled data, read as the training data was."""
    reader = Reader(expected)
    if takes_images(expected.schema, path):
        table, images = load_images(path, expected.schema)
        data, counts = reader.label(
            table, [("label", pl.Series(images.require_labels().tolist()), Formats())]
        )
        data = _named(data, images, data.row_ids)
    else:
        data, counts = reader.read(load_cells(path, reading))
    reader.report(counts)
    return data


def load_cells(path: Path, reading: ReadOptions) -> Cells:
    """A later file, for a model of a table."""
    require(
        not is_image_source(path), f"{path} is a folder or an image, but the model was trained on a table."
    )
    cells = read_cells(path, reading)
    return cells.within(WholeFile(lambda: [cells.frame]))


def takes_images(schema: Schema, path: Path) -> bool:
    """Whether a model is to read this path as images, and not as a table."""
    if schema.kind == "images":
        return True
    return bool(schema.photo_column) and is_image_source(path) and holds_photos(path)


def load_images(path: Path, schema: Schema) -> tuple[Table, ImageSet]:
    """The input of a model of images."""
    require(
        not path.exists() or is_image_source(path), f"The model was trained on images, and {path} holds none."
    )
    if schema.photo_column:
        files, labels, why_unlabelled = list_photos(path)
        table = Table.of(schema, len(files), {schema.photo_column: list(map(Photo, files))})
        return table, ImageSet(np.empty(0), labels, file_names(path, files), why_unlabelled)
    images = read_pixels(path, schema.image_shape, schema.tones)
    return Table(schema, len(images.images), images=images.images), images

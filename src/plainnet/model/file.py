"""The model file: an estimator's name and parameters, and its fitted model, in one safetensors container."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plainnet.model.container import StoredDocument, write_document
from plainnet.support.errors import InputError, require
from plainnet.support.version import __version__

FORMAT = "plainnet model"
# Raise this, and migrate `StoredDocument.fields` in `read_model`, when a stored dataclass changes in any way
# but by gaining a field whose default keeps older files' meaning.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelFile:
    estimator: str
    parameters: dict[str, str]  # as Python literals, which keep tuples and keys that are not strings
    model: Any
    written_by: str = __version__


def write_model(path: Path, estimator: str, parameters: Mapping[str, Any], model: Any) -> None:
    """Parameters that are objects, such as a splitter, matter only to training and are left out."""
    literals = {}
    for name, value in parameters.items():
        text = repr(_plain(value))
        text = "1e999" if text == "inf" else text  # infinity has no literal of its own
        try:
            ast.literal_eval(text)
        except (ValueError, SyntaxError):
            continue
        literals[name] = text
    write_document(path, FORMAT, FORMAT_VERSION, ModelFile(estimator, literals, model))


def read_model(path: Path, model_types: Mapping[str, type]) -> tuple[str, dict[str, Any], Any]:
    """The estimator's name, its parameters, and its model, of the type that `model_types` gives."""
    stored = StoredDocument(path, FORMAT, FORMAT_VERSION)
    file = stored.convert(stored.fields, ModelFile)
    require(
        file.estimator in model_types,
        f"{path} holds a {file.estimator!r}, which this plainnet does not have.",
    )
    try:
        parameters = {name: ast.literal_eval(text) for name, text in file.parameters.items()}
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} is not a whole {FORMAT} file: a parameter cannot be read.") from error
    return file.estimator, parameters, stored.convert(file.model, model_types[file.estimator])


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value

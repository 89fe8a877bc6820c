"""Which rivals there are, what each needs installed, and what data it is for. Imports none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from plainnet.columns.schema import Schema
from plainnet.support.extras import require_extra

DEFAULT_TRANSFORMER = "intfloat/e5-small-v2"


@dataclass(frozen=True)
class Entry:
    module: str
    class_name: str
    extra: str
    packages: tuple[str, ...]
    suits: Callable[[Schema], bool]  # whether `compare` runs it unasked

    def require_installed(self) -> None:
        require_extra(self.extra, *self.packages)

    def load(self) -> Any:
        self.require_installed()
        return getattr(import_module(f"plainnet.rivals.{self.module}"), self.class_name)


def _columns(schema: Schema) -> bool:
    return any(column.type in ("number", "category", "date") for column in schema.columns)


def _columns_or_sparse(schema: Schema) -> bool:
    return _columns(schema) or schema.kind == "sparse"


def _categories(schema: Schema) -> bool:
    return bool(schema.names("category"))


def _text(schema: Schema) -> bool:
    return bool(schema.names("text"))


def _text_or_images(schema: Schema) -> bool:
    return _text(schema) or schema.only_images


RIVALS = {
    "lightgbm": Entry("lightgbm", "LightGBM", "rivals", ("lightgbm",), _columns_or_sparse),
    "catboost": Entry("catboost", "CatBoost", "rivals", ("catboost",), _columns_or_sparse),
    "tabnet": Entry("tabnet", "TabNet", "torch", ("torch",), _columns),
    "tabtransformer": Entry("tabtransformer", "TabTransformer", "torch", ("torch",), _categories),
    "cnn": Entry("cnn", "CNN", "torch", ("torch",), _text_or_images),
    "lstm": Entry("recurrent", "LSTM", "torch", ("torch",), _text),
    "rnn": Entry("recurrent", "RNN", "torch", ("torch",), _text),
    # It downloads a model, so it waits to be asked.
    "transformer": Entry("transformer", "Transformer", "rivals", ("torch", "transformers"), lambda _: False),
}

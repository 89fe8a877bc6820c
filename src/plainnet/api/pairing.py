"""What it takes to set fitted models against each other: one target, with its classes spelt in one way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from plainnet.datasets.labels import classes_named, label_array
from plainnet.evaluation.scored import trained_on
from plainnet.io.names import plain
from plainnet.model.target import Target, with_threshold
from plainnet.support.errors import require, warn
from plainnet.support.wording import listed


def predicts(target: Target) -> tuple[Any, ...]:
    """Equal for models that can be set against each other. Their classes may differ."""
    return target.is_regression, target.width, target.tags and target.tags.names


def require_alike(names: Sequence[str], are_alike: bool) -> None:
    require(
        are_alike,
        f"The models {listed(names)} do not predict the same thing, so they cannot be compared.",
    )


def require_one_target(targets: Mapping[str, Target]) -> None:
    """For when the user names no column, so that the models' own names must agree. The keys name models."""
    named = {model: names for model, target in targets.items() if (names := trained_on(target))}
    described = ", and ".join(f"{model} predicts {listed(names)}" for model, names in named.items())
    require(
        len({tuple(map(plain, names)) for names in named.values()}) <= 1,
        f"The models were trained on different targets: {described}. "
        "If those are one target under two names, name its column with --target.",
    )


def warn_of_another_target(model: str, target: Target, scored_on: Sequence[str]) -> None:
    """`scored_on` names the columns of true values, if they have names."""
    names = trained_on(target)
    if names and scored_on and list(map(plain, names)) != list(map(plain, scored_on)):
        warn(
            f"The model {model!r} was trained to predict {listed(names)}, and is scored on "
            f"{listed(scored_on)}. Its scores mean something only if those are the same target."
        )


def respelt(target: Target, spellings: Sequence[Any]) -> Target:
    """With each class written as the one of `spellings` that names it, if any. They keep their order."""
    if not target.one_class_a_row:
        return target
    spelling_of = dict(zip(classes_named(spellings, target.classes), spellings, strict=True))
    labels = [label if label in spellings else spelling_of.get(label, label) for label in target.labels]
    if labels == list(target.labels):
        return target
    return replace(cast(Any, target), labels=tuple(labels), dtype=label_array(labels).dtype.str)


def typed_like(target: Target, y: np.ndarray) -> Target:
    """A file's classes "false" and "true" as booleans if y holds those, so that a user's metric gets them."""
    if not target.one_class_a_row or y.dtype.kind not in "biuf":
        return target
    typed = respelt(target, np.unique(y).tolist())
    return typed if typed.classes.dtype.kind in "biuf" else target


def with_positive_of(first: Target, target: Target) -> Target:
    """With the first model's positive class, so that both models' rates are about the same thing."""
    if not (first.is_binary and target.is_binary):
        return target
    (positive,) = classes_named([first.labels[first.positive_class]], target.classes)
    return with_threshold(target, None, positive) if positive in target.labels else target

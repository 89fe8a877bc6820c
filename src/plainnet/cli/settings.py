"""The estimators' main parameters as flags. The estimators check the values."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed


def _flag(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


def model_flags(
    effort: Annotated[str | None, _flag("NAME", "quick, normal or best: trades time for accuracy.")] = None,
    time_limit: Annotated[
        float | None, _flag("SECONDS", "End training by then, with the best model found.")
    ] = None,
    pretrained: Annotated[
        list[str] | None,
        _flag("[COL=]NAME", "A frozen encoder for text and photos: auto, a name on the hub, or a folder."),
    ] = None,
    class_weight: Annotated[
        Literal["balanced"] | None, _flag("balanced", "Give every class the same total weight.")
    ] = None,
    quantiles: Annotated[str | None, _flag("Q,Q", "Also learn these quantiles, as in 0.1,0.9.")] = None,
    loss: Annotated[
        str | None, _flag("NAME", "squared_error, absolute_error, huber, poisson, gamma or tweedie.")
    ] = None,
    power: Annotated[float | None, _flag("P", "Tweedie's, from 1 to 2.  [default: 1.5]")] = None,
    exposure: Annotated[
        str | None, _flag("COL", "A column, such as years insured, that multiplies the prediction.")
    ] = None,
    increasing: Annotated[
        list[str] | None, _flag("COL", "The prediction never falls as this grows. Repeatable.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, _flag("COL", "The prediction never rises as this grows. Repeatable.")
    ] = None,
    threshold: Annotated[
        str | None, _flag("P|GOAL", "A probability, or f1, balanced_accuracy, recall=0.8 or precision=0.9.")
    ] = None,
    pos_label: Annotated[
        str | None, _flag("CLASS", "The class that those are about. By default, the second.", "--positive")
    ] = None,
    recipe: Annotated[str | None, _flag("NAME", "auto or textbook: fills in what is left unset.")] = None,
    hidden_layer_sizes: Annotated[
        str | None, _flag("N,N", "The hidden layers' widths, as in 128,64.")
    ] = None,
    activation: Annotated[
        str | None, _flag("NAME", "relu, leaky_relu, silu, sigmoid, tanh or identity.")
    ] = None,
    dropout: Annotated[str | None, _flag("P[,P]", "One rate, or one for each hidden layer.")] = None,
    optimizer: Annotated[str | None, _flag("NAME", "sgd, adam, adamw or muon.")] = None,
    learning_rate: Annotated[float | None, _flag("RATE", "The optimiser's step size.")] = None,
    momentum: Annotated[float | None, _flag("M", "For sgd.")] = None,
    weight_decay: Annotated[float | None, _flag("RATE", "How hard weights are pulled towards zero.")] = None,
    schedule: Annotated[str | None, _flag("NAME", "constant, linear or cosine.")] = None,
    batch_size: Annotated[int | None, _flag("N", "Rows in a step.")] = None,
    epochs: Annotated[int | None, _flag("N", "Passes over the rows.")] = None,
    patience: Annotated[int | None, _flag("N", "Stop after this many epochs with no gain.")] = None,
    validation_fraction: Annotated[
        float | None, _flag("SHARE", "The share of training rows that picks the best epoch.")
    ] = None,
    members: Annotated[int | None, _flag("N", "Networks to average.")] = None,
    numeric_encoding: Annotated[str | None, _flag("NAME", "piecewise, robust or zscore.")] = None,
    categorical_encoding: Annotated[str | None, _flag("NAME", "embedding or onehot.")] = None,
    text_encoding: Annotated[str | None, _flag("NAME", "counts, tfidf or subword.")] = None,
    engine: Annotated[str | None, _flag("NAME", "auto, fused or torch.")] = None,
    device: Annotated[str | None, _flag("NAME", "Where to train, such as cpu or cuda.")] = None,
    n_jobs: Annotated[int | None, _flag("N", "Threads. By default, one for each core.")] = None,
    solver: Annotated[
        str | None, _flag("NAME", "Linear regression: auto, normal, batch_gd, minibatch_gd or sgd.")
    ] = None,
    alpha: Annotated[
        str | None, _flag("A|auto", "Linear regression: the penalty. auto cross-validates it.")
    ] = None,
    C: Annotated[
        str | None, _flag("C|auto", "Linear classifiers: the inverse of the penalty.", "--C")
    ] = None,
    l1_ratio: Annotated[
        float | None, _flag("SHARE", "The lasso's share of the penalty, from 0 to 1.")
    ] = None,
    standard_errors: Annotated[
        str | None, _flag("NAME", "classical, robust, or cluster (by --group-by).")
    ] = None,
) -> dict[str, Any]:
    """The parameters that were given, under their Python names."""
    settings = {name: value for name, value in locals().items() if value is not None}
    if hidden_layer_sizes is not None:
        settings["hidden_layer_sizes"] = parse_numbers(
            "--hidden-layer-sizes", hidden_layer_sizes, int, "128,64"
        )
    if dropout is not None:
        rates = parse_numbers("--dropout", dropout, float, "0.2,0.1")
        settings["dropout"] = rates[0] if len(rates) == 1 else rates
    if quantiles is not None:
        settings["quantiles"] = parse_numbers("--quantiles", quantiles, float, "0.1,0.9")
    if pretrained:
        settings["pretrained"] = _encoders(pretrained)
    for name in {"alpha", "C", "threshold"} & settings.keys():
        with suppress(ValueError):  # a word is for the estimator to judge
            settings[name] = float(settings[name])
    rising, falling = settings.pop("increasing", ()), settings.pop("decreasing", ())
    require(
        not (both := sorted({*rising} & {*falling})), f"{listed(both)} cannot both increase and decrease."
    )
    if rising or falling:
        settings["monotonic_cst"] = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    return settings


def _encoders(given: list[str]) -> str | dict[str, str]:
    if len(given) == 1 and ("=" not in given[0] or Path(given[0]).is_dir()):
        return given[0]
    require(all("=" in each for each in given), "Give --pretrained once, or as COL=NAME for each column.")
    return dict(each.split("=", 1) for each in given)


def parse_numbers(flag: str, text: str, kind: Callable[[str], float], example: str) -> tuple[float, ...]:
    try:
        return tuple(map(kind, text.strip("()[] ").replace(",", " ").split()))
    except ValueError as error:
        raise InputError(f"{flag} takes numbers, as in {example}, not {text!r}.") from error

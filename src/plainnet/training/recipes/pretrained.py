"""The "auto" recipe where a pretrained encoder gives features. See docs/pretrained.md."""

from dataclasses import replace

from plainnet.encoders.base import Encodings
from plainnet.training.recipes.judging import judged
from plainnet.training.recipes.text import is_mixed, text_recipe
from plainnet.training.settings import Problem, Settings

T = dict(
    hidden=(256,),
    dropout=0.5,
    rate=0.003,
    decay=0.1,
    steps=600,
    size=0.5,
    brate=0.003,
    bh=64,
    bd=0.0,
    bdecay=0.0,
    smooth=0.0,
    fewest=10,
)


def pretrained_candidates(problem: Problem) -> list[Settings]:
    """The features alone; for a text, also its subwords alone, and both. They share a plan and folds."""
    table, mixed = problem.table, is_mixed(problem.table)
    subwords = text_recipe(problem, judge=False)
    subwords = replace(subwords, encodings=replace(subwords.encodings, feature_size=T["size"]))
    if mixed:
        features = replace(subwords, name="pretrained", unread=("text",), term_rate=0.0)
        both = replace(subwords, name="both")
    else:
        features = replace(_head(problem, subwords.encodings), unread=("text",))
        both = replace(
            subwords,
            name="both",
            learning_rate=T["brate"],
            term_rate=subwords.term_rate * subwords.learning_rate / T["brate"],
            hidden_layer_sizes=(T["bh"],),
            dropout=(T["bd"],),
            weight_decay=T["bdecay"],
        )
    without = replace(subwords, name="subwords" if table.texts else "columns", unread=("pretrained",))
    candidates = [features, *[without] * bool(mixed or table.texts), *[both] * bool(table.texts)]
    return candidates if mixed else [judged(each, problem) for each in candidates]


def _head(problem: Problem, encodings: Encodings) -> Settings:
    batch_size = 32 if problem.rows < 2_000 else 128
    return Settings(
        recipe="auto",
        name="pretrained",
        hidden_layer_sizes=T["hidden"],
        dropout=(T["dropout"],),
        optimizer="adamw",
        learning_rate=T["rate"],
        weight_decay=T["decay"],
        schedule="linear",
        batch_size=batch_size,
        epochs=problem.epochs_for(T["steps"], batch_size, fewest=T["fewest"], most=60),
        members=2,
        encodings=encodings,
        keep_best=True,
        start_at_prior=True,
        label_smoothing=T["smooth"],
    )

"""The "auto" recipe where a pretrained encoder gives features. See docs/pretrained.md."""

from collections.abc import Callable
from dataclasses import replace

from plainnet.encoders.base import Encodings
from plainnet.training.recipes.judging import judged
from plainnet.training.recipes.text import is_mixed, text_recipe
from plainnet.training.settings import Problem, Settings

_MUCH_UNEXPLAINED = 0.2
_RATE_BESIDE_TERMS = 0.003


def would_gain(problem: Problem, unexplained: Callable[[], float]) -> bool:
    """Whether a fit without an encoder left much unexplained, of photos, or of texts that stand alone."""
    table = problem.table
    photos = table.photos or (table.schema.image_shape or (1,))[-1] == 3  # grey arrays are seldom photos
    texts = table.texts and not is_mixed(table)
    return bool(photos or texts) and not problem.pretrained and unexplained() > _MUCH_UNEXPLAINED


def pretrained_candidates(problem: Problem) -> list[Settings]:
    """The encoder's features, subwords, and both. They share a plan and folds, and the likeliest is first."""
    table, mixed = problem.table, is_mixed(problem.table)
    subwords = text_recipe(problem, judge=False)
    if mixed:
        features, both = replace(subwords, term_rate=0.0), subwords
    else:
        features = replace(_head(problem, subwords.encodings), unaccented_copies=True)
        # The terms' rate is a multiple of the layers', and stays what it was.
        term_rate = subwords.term_rate * subwords.learning_rate / _RATE_BESIDE_TERMS
        both = replace(subwords, learning_rate=_RATE_BESIDE_TERMS, term_rate=term_rate, weight_decay=0.3)
    candidates = [replace(both, name="both")] if table.texts else []
    candidates.append(replace(features, name="pretrained", unread=("text",)))
    if mixed or table.texts:
        candidates.append(
            replace(subwords, name="subwords" if table.texts else "columns", unread=("pretrained",))
        )
    return candidates if mixed else [judged(each, problem) for each in candidates]


def _head(problem: Problem, encodings: Encodings) -> Settings:
    batch_size = 32 if problem.rows < 2_000 else 128
    return Settings(
        recipe="auto",
        hidden_layer_sizes=(256,),
        dropout=(0.5,),
        optimizer="adamw",
        learning_rate=0.015,
        weight_decay=0.1,
        schedule="linear",
        batch_size=batch_size,
        epochs=problem.epochs_for(600, batch_size, fewest=12, most=60),
        members=2,
        encodings=encodings,
        keep_best=True,
        start_at_prior=True,
    )

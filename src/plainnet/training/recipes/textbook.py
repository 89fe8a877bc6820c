"""The tutorials' settings: one network on all rows, z-scores, one-hot, a raw target and a constant rate."""

from plainnet.training.recipes.problem import Problem
from plainnet.training.settings import Settings


def textbook_recipe(problem: Problem) -> Settings:
    if problem.table.schema.kind == "images":
        return Settings(
            hidden_layer_sizes=(256,), optimizer="sgd", learning_rate=0.01, batch_size=128, epochs=10
        )
    return Settings()

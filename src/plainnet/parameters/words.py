"""The words that a parameter may be, for the parameter's check and for the code that acts on it."""

from typing import Literal

RecipeName = Literal["auto", "textbook"]
Effort = Literal["quick", "normal", "best"]
Nonlinearity = Literal["relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"]
Optimizer = Literal["sgd", "adam", "adamw", "muon"]
Schedule = Literal["constant", "linear", "cosine"]
TextEncoding = Literal["counts", "tfidf", "subword"]
LossName = Literal["squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie"]
EngineName = Literal["auto", "fused", "torch"]
Solver = Literal["auto", "normal", "batch_gd", "minibatch_gd", "sgd"]
StandardErrors = Literal["auto", "classical", "robust", "cluster"]
Skipped = Literal["missing", "zero"]

"""A network as a candidate."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from plainnet.encoders.plan import Plan
from plainnet.engines.interface import MemberState, StepRule
from plainnet.model.ensemble import Member
from plainnet.model.layers import Initialisation
from plainnet.model.network import MAX_WEIGHTS, Network, perceptron
from plainnet.model.target import Target
from plainnet.parameters.words import Nonlinearity, RecipeName
from plainnet.support.errors import DivergenceError, require
from plainnet.support.processes import can_fan_out, fan_out
from plainnet.support.team import current_team
from plainnet.support.threads import side_by_side
from plainnet.support.wording import option
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.held_out import averaged
from plainnet.training.networks.course import Rates, Stopping
from plainnet.training.networks.image_moves import ImageMoves
from plainnet.training.networks.input_noise import InputNoise
from plainnet.training.networks.loop import Diverged
from plainnet.training.networks.members import Trained, Training
from plainnet.training.networks.term_rates import term_rates
from plainnet.training.progress import MemberProgress, Progress, mean_history
from plainnet.training.run_files import RunFile, RunState
from plainnet.training.runtime import Runtime
from plainnet.training.settings import changed
from plainnet.training.task import Task

SGD_RATE = 0.01
_WIDEST_FOR_MUON = 256  # units on both sides of a matrix; its step grows as their cube


@dataclass(frozen=True)
class NetworkSpec(Candidate):
    """The defaults are the textbook's. See `Candidate` for the last six fields."""

    kind = "network"

    recipe: RecipeName = "textbook"  # that it comes from
    hidden_layer_sizes: tuple[int, ...] = (64, 32)
    activation: Nonlinearity = "relu"
    embedding_width: int = 8
    start: Initialisation = field(default_factory=Initialisation)
    start_at_prior: bool = False  # the last layer's bias starts at the constant guess
    step: StepRule = field(
        default_factory=lambda: StepRule(32, dropout=(0.0,))
    )  # one dropout may serve all layers
    term_rate: float = 0.0  # if not 0, sparse weights take plain steps: see `term_rates`
    rates: Rates = field(default_factory=Rates)
    stopping: Stopping = field(default_factory=Stopping)
    moves: ImageMoves = field(default_factory=ImageMoves)
    noise: InputNoise = field(default_factory=InputNoise)

    name: str = "network"
    seed: int = 0
    unread: tuple[str, ...] = ()
    calibrate: bool = False
    auxiliary: bool = False
    monotonic: tuple[tuple[str, int], ...] = ()

    @classmethod
    def from_record(cls, settings: Mapping[str, Any]) -> "NetworkSpec":
        """From a model's `settings_`. A setting that those lack takes its default."""
        return changed(cls(), settings)

    def with_user_settings(self, settings: Mapping[str, Any]) -> Self:
        """Only those of the recipe's other settings change that would not work beside the user's."""
        spec = changed(self, self._implied_by(settings) | dict(settings))
        if most_epochs := settings.get("most_epochs"):
            spec = changed(spec, {"epochs": min(most_epochs, spec.rates.epochs)})
        rates, layers = len(spec.step.dropout), len(spec.hidden_layer_sizes)
        require(
            rates in (1, layers),
            f"{option('dropout')} has {rates} rates for {layers} hidden layers: give one rate, or "
            "one for each layer.",
        )
        return spec

    def _implied_by(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        # A recipe's rate and decay are made for its own kind of optimiser, and would wreck another.
        optimizer = settings.get("optimizer", self.step.optimizer)
        if optimizer not in ("adamw", "muon"):
            implied["weight_decay"] = 0.0
        if (optimizer == "sgd") != (self.step.optimizer == "sgd"):
            implied["learning_rate"] = SGD_RATE if optimizer == "sgd" else Rates.learning_rate
        if "optimizer" in settings:
            implied["term_rate"] = 0.0  # the user's optimiser steps every weight
        layers = settings.get("hidden_layer_sizes")
        if layers is not None and len(self.step.dropout) > 1:
            implied["dropout"] = (sum(self.step.dropout) / len(self.step.dropout),)
        if optimizer == "muon" and max(map(min, pairwise(layers or ())), default=0) > _WIDEST_FOR_MUON:
            implied["optimizer"] = "adamw"
        if settings.get("patience"):
            implied |= {"keep_best": True, "keep_slack": 0.0, "keep_margin": 0.0}
        if "monotonic" in settings:
            implied["activation"] = "relu"  # a recipe's SiLU falls a little
        return implied

    @property
    def step_rule(self) -> StepRule:
        """With a rate of dropout for each hidden layer."""
        dropout = self.step.dropout
        return (
            replace(self.step, dropout=dropout * len(self.hidden_layer_sizes))
            if len(dropout) == 1
            else self.step
        )

    def network(self, plan: Plan, target: Target) -> Network:
        shape = self.hidden_layer_sizes, target.objective, self.activation, self.embedding_width
        return perceptron(plan.inputs, *shape, self.signs(plan))

    def training(self, network: Network, features: Features) -> Training:
        augmentations = (self.moves.moved, self.noise.spoilt)
        return Training(network, self.step_rule, self.rates, self.stopping, augmentations, features)

    def work(self, task: Task, features: Features, epochs: int | None = None) -> float:
        work = self.training(self.network(features.plan, task.target), features).work(
            epochs or self.rates.epochs
        )
        return work.steps * work.products

    def fit(self, task: Task, features: Features, runtime: Runtime, file: RunFile | None) -> Run:
        return self.fit_from((), task, features, runtime, file)

    def fit_from(
        self, starts: Sequence[Member], task: Task, features: Features, runtime: Runtime, file: RunFile | None
    ) -> Run:
        network = self.network(features.plan, task.target)
        training, seeds = self.training(network, features), member_seeds(network, features.members, self.seed)
        is_local = file or runtime.deadline or current_team.get().size > 1 or not features.is_portable
        with self.explaining_divergence():
            if len(seeds) > 1 and not is_local and not starts and can_fan_out():
                trained = self._train_apart(training, seeds, runtime)
            else:
                trained = training.run(
                    lambda: (
                        (file and file.read()) or self.first_state(training, seeds, runtime.threads, starts)
                    ),
                    runtime,
                    file,
                )
        members = tuple(Member(features.plan, network, weights) for weights in trained.weights)
        return Run(self, members, averaged(trained.held_out, network.objective), trained.progress)

    def first_state(
        self, training: Training, seeds: Sequence[int], threads: int = 1, starts: Sequence[Member] = ()
    ) -> RunState:
        """A member for each seed. The first have the weights of any `starts`, and the rest are untrained."""
        network, shard = training.network, training.features.read(0)
        examples = shard.examples
        guess = (
            network.objective.constant_guess(examples.targets, examples.weights)
            if self.start_at_prior
            else None
        )

        def member_state(number: int) -> MemberState:
            seed, rows = seeds[number], shard.folds[number].training
            if number < len(starts):
                weights = starts[number].weights
            else:
                weights = network.initial_weights(self.start, np.random.default_rng([seed, 0]), guess)
            sparse_rates = term_rates(network, self.term_rate, self.step.batch_size, examples, rows)
            return MemberState(weights, seed, sparse_rates=sparse_rates)

        # Only a sparse layer has enough weights to be worth a thread.
        members = side_by_side(member_state, range(len(seeds)), threads if network.reads["sparse"] else 1)
        return RunState(Progress([MemberProgress() for _ in seeds]), members)

    def _train_apart(self, training: Training, seeds: Sequence[int], runtime: Runtime) -> Trained:
        """A joblib job for each member. Members never affect each other, so the result is the same."""
        alone, jobs = replace(runtime, threads=1, verbose=False), []
        for member, seed in enumerate(seeds):
            its_training = training.for_member(member)
            jobs.append((its_training, partial(self.first_state, its_training, [seed]), alone))
        results = fan_out(Training.run, jobs)
        progress = Progress(
            [result.progress.members[0] for result in results],
            max(result.progress.epochs for result in results),
            mean_history([result.progress.history for result in results]),
        )
        held_out = [part for result in results for part in result.held_out]
        return Trained([result.weights[0] for result in results], progress, held_out, [])

    @contextmanager
    def explaining_divergence(self) -> Iterator[None]:
        try:
            yield
        except Diverged as symptom:
            advice = f"Try a lower learning rate, such as {self.rates.learning_rate / 10:.2g}"
            if self.recipe == "textbook":
                advice += f", or {option('recipe', 'auto')}, which also scales the target"
            raise DivergenceError(f"Training diverged: {symptom}. {advice}.") from None


def member_seeds(network: Network, members: int, seed: int) -> list[int]:
    """A seed for each member, once it is known that they will fit in memory."""
    require(
        network.weight_count * members <= MAX_WEIGHTS,
        f"{members} networks of {network.weight_count:,} weights pass the limit of {MAX_WEIGHTS:,} "
        "in all. Use fewer members or smaller hidden layers.",
    )
    return np.random.SeedSequence(seed).generate_state(members).tolist()

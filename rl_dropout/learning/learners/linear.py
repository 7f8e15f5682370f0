"""Learning a Bayesian linear head: exactly from each step, and afresh from the whole replay."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch

from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.learners.reference import as_floats
from rl_dropout.learning.models.base import QModel
from rl_dropout.learning.models.linear import LinearModel, NeuralLinearModel, Sums
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Array, Batch, Transition, dense

FITS_PER_DOUBLING = 16  # Of the number of steps,
SOONEST, LATEST = 8, 1024  # but with this many steps between two.
_INNER = "trained."


class LinearLearner:
    """`inner` trains the network that gives the features, if there is one."""

    def __init__(self, model: LinearModel, inner: Learner | None) -> None:
        self.model: QModel = model
        self._model, self.inner, self.updates = model, inner, 0
        self.backend = inner.backend if inner else "numpy"
        self.device = inner.device if inner else torch.device("cpu")

    @functools.cached_property
    def _hidden_layers(self) -> list[list[Array]]:
        """Views of the still network's parameters. For one row, NumPy is four times as fast."""
        if not isinstance(self._model, NeuralLinearModel):
            return []
        pairs = zip(self._model.still.layers, self._model.still.norms, strict=False)
        return [[each.numpy() for part in pair for each in part.parameters()] for pair in pairs]

    def features(self, inputs: Array) -> Array:
        """Of a batch, each with a 1 for the intercept."""
        rows = dense(inputs, self.model.spec.input_shape[0])
        if self.model.spec.has_pictures:
            with torch.no_grad():
                rows = self._model.features(as_floats(torch.from_numpy(rows))).numpy()
        else:
            for layer in self._hidden_layers:
                rows = _through(rows, *layer)
        features = np.ones((len(rows), rows.shape[1] + 1))
        features[:, :-1] = rows
        return features

    def values(self, inputs: Array, draw: int, count: int) -> Array:
        posterior, features = self._model.posterior, self.features(inputs[None])
        if draw == MEAN:
            return posterior.means(features).repeat(count, 0)
        return posterior.samples(features[0], draw, count)

    def deviations(self, inputs: Array) -> Array:
        return self._model.posterior.deviations(self.features(inputs[None])[0])

    def add(self, batch: Batch) -> None:
        features, actions, targets = self._regression(batch)
        self._model.posterior.add(features[0], int(actions[0]), float(targets[0]))

    def sums(self) -> Sums:
        return self._model.posterior.sums()

    def fit(self, batches: Iterator[Batch], earlier: Sums | None) -> None:
        if isinstance(self._model, NeuralLinearModel):
            assert self.inner
            weights = self.inner.state_dict()["weights"]
            self._model.still.load_state_dict(_within(weights, "network."))
        self._model.posterior.fit(map(self._regression, batches), earlier)

    def _regression(self, batch: Batch) -> tuple[Array, Array, Array]:
        """Features, actions and TD targets."""
        rows, targets = len(batch.actions), batch.rewards
        if batch.discounts.any():
            values = self._next_values(self.features(batch.observations[rows:]))
            if len(batch.legal):
                values = np.where(batch.legal, values, -np.inf)
            targets = targets + batch.discounts * values.max(axis=1)
        return self.features(batch.observations[:rows]), batch.actions, targets

    def _next_values(self, features: Array) -> Array:
        """The network's own, where there is one: a regression on its own values can run away."""
        if not isinstance(self._model, NeuralLinearModel):
            return self._model.posterior.means(features)
        weight, bias = (each.numpy() for each in self._model.still.layers[-1].parameters())
        values: Array = features[:, :-1] @ weight.T + bias
        return values

    def update(self, batch: Batch, draw: int) -> None:
        self.updates += 1
        if self.inner:
            self.inner.update(batch, draw)

    def regress(self, inputs: Array, actions: Array, targets: Array, draw: int) -> Array:
        raise NotImplementedError  # It is never an explorer's.

    def take_loss(self) -> float:
        return self.inner.take_loss() if self.inner else 0.0

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = (
            self.inner.state_dict() if self.inner else {"moments": {}, "loss": 0.0}
        )
        for part in ("weights", "target"):
            own = {
                name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()
            }
            state[part] = own | {_INNER + name: v for name, v in state.get(part, {}).items()}
        return state | {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["weights"])
        self.updates = state["updates"]
        if self.inner:
            inner = {part: _within(state[part], _INNER) for part in ("weights", "target")}
            self.inner.load_state_dict(state | inner)


def _through(rows: Array, weight: Array, bias: Array, *norm: Array) -> Array:
    sums = rows @ weight.T + bias
    if norm:
        sums -= sums.sum(axis=1, keepdims=True) / len(bias)
        sums *= norm[0] / np.sqrt(np.vecdot(sums, sums)[:, None] / len(bias) + 1e-5)
        sums += norm[1]
    return np.asarray(np.maximum(sums, 0))


def _within(weights: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): v for name, v in weights.items() if name.startswith(prefix)}


class LinearTrainer(Trainer):
    learner: LinearLearner
    can_average = False  # A posterior holds only for the features that it was fitted to.
    # What came with its weights, with the scales of then. Every fit starts from that.
    _inherited: tuple[Sums, Array, float] | None = None

    def _keep_inherited(self) -> None:
        """Before it learns anything. Moving features or targets would put the sums out of date."""
        is_lasting = not (self.learner.inner or self._learning.gamma)
        if self.began_trained and is_lasting and not self._inherited:
            self._inherited = self.learner.sums(), self.scales.transform, self.scales.reward

    def _fit(self, batches: Iterator[Batch]) -> None:
        earlier = None
        if self._inherited:
            sums, old_transform, old_unit = self._inherited
            change = self.scales.change_since(old_transform, sums.moments.shape[1] - 1)
            earlier = sums.rescaled(change, old_unit / self.scales.reward)
        self.learner.fit(map(self.scaled, batches), earlier)

    def inherit(self, other: Self) -> None:
        super().inherit(other)
        self._inherited = other._inherited

    def take_over(self, other: Self) -> None:
        """Its weights hold the replay's rows too, so only what the other inherited is kept."""
        super().take_over(other)
        other._keep_inherited()
        self._keep_inherited()
        if self._inherited:
            sums = Sums(*map(np.zeros_like, self._inherited[0]))
            for ours, theirs in zip(
                sums, other._inherited[0] if other._inherited else (), strict=False
            ):
                ours[: len(theirs)] = theirs
            self._inherited = sums, *(other._inherited or self._inherited)[1:]

    def observe(self, transition: Transition) -> None:
        self._keep_inherited()
        before = self.scales.version()
        super().observe(transition)
        # Fitting afresh would forget what came with its weights, while the replay is empty.
        may_fit = self._inherited or not self.began_trained or self.replay.added > LATEST
        if may_fit and (self.scales.version() != before or self._is_due(transition)):
            self._fit(self.replay.every_row())
        else:
            self.learner.add(self.scaled(self._as_batch(transition)))

    def learn_whole(self, inputs: Array, actions: Array, rewards: Array) -> None:
        self._keep_inherited()
        super().learn_whole(inputs, actions, rewards)
        parts = np.array_split(np.arange(len(actions)), 1 + len(actions) // LATEST)
        nothing_follows = np.zeros(0), np.empty((0, 0), bool)
        batches = (Batch(inputs[at], actions[at], rewards[at], *nothing_follows) for at in parts)
        self._fit(batches)

    def _is_due(self, transition: Transition) -> bool:
        """Only moving features, TD targets and steps that the replay has dropped go out of date."""
        steps = self.replay.added
        kept = len(self.replay)
        last_doubling = 1 << (kept.bit_length() - 1)
        period = min(max(last_doubling // FITS_PER_DOUBLING, SOONEST), LATEST)
        looks_ahead = self._learning.gamma > 0 and not transition.terminated
        return steps % period == 0 and (
            self.learner.inner is not None or looks_ahead or kept < steps
        )

    def _as_batch(self, step: Transition) -> Batch:
        discount = 0.0 if step.terminated else self._learning.gamma
        legal = np.empty((0, 0), bool) if step.next_legal is None else step.next_legal[None]
        observations = np.stack([step.observation, step.next_observation])
        columns = np.array([step.action]), np.array([step.reward]), np.array([discount])
        return Batch(observations, *columns, legal)

    def learn(self) -> None:
        if self.learner.inner:
            super().learn()
        else:
            self.learner.updates += 1  # The scales settle once there has been one.

    def state_dict(self) -> dict[str, Any]:
        inherited = self._inherited and (tuple(self._inherited[0]), *self._inherited[1:])
        return super().state_dict() | {"inherited": inherited}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        inherited = state.get("inherited")
        self._inherited = inherited and (Sums(*inherited[0]), *inherited[1:])

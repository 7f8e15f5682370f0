"""The fast learner: any Q-model that can be compiled, on the CPU, through numba."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rl_dropout.kernels.arrays import aligned_zeros
from rl_dropout.kernels.draws import pass_draws
from rl_dropout.kernels.jit import typed_like
from rl_dropout.kernels.optimisers import adam, sgd
from rl_dropout.kernels.td import td_gradient
from rl_dropout.learning.learners.compiled_models import NO_FLOATS, CompiledMlp, Views, as_inputs
from rl_dropout.learning.learners.protocol import decays, target_rule
from rl_dropout.learning.learners.whitening import Whitening, layers_of
from rl_dropout.learning.models.base import QModel
from rl_dropout.learning.types import Array, Batch, regression


class CompiledLearner:
    backend = "compiled"
    device = torch.device("cpu")

    def __init__(self, model: QModel, network: CompiledMlp) -> None:
        self.model, self._network = model, network
        self._learning = learning = model.spec.learning
        self._input_shape, self.updates, self._loss = model.spec.input_shape, 0, 0.0
        self._store = aligned_zeros(5, *network.shape)  # As the optimisers lay it out.
        self._online, self._copy, self._gradient, *self._moments = self._store
        self._target = self._copy if learning.target_update_every else self._online
        self._optimise = sgd if learning.optimizer == "sgd" else adam
        whitened = network.views(self._gradient) if learning.optimizer == "whitened-adam" else {}
        self._whitened = {name: view.numpy() for name, view in layers_of(whitened).items()}
        self._whitening = Whitening()
        largest_slope = 1.0 if learning.loss == "huber" else math.inf
        self._rule = model.spec.n_actions, largest_slope, learning.double_q
        self._target_rule = target_rule(model)
        self._td_gradient: Callable[..., float] | None = None  # Compiled for the first batch.

        decay = aligned_zeros(*network.shape)
        for name, view in network.views(decay).items():
            view.fill_(learning.weight_decay if decays(name, view) else 0)
        self._decay = decay[0].copy()
        # Made once, as the average asks for the weights often.
        self._online_views, self._copy_views = (
            network.views(each) | network.frozen_views() for each in (self._online, self._copy)
        )
        self._moment_views = [network.views(each) for each in self._moments]
        self._load(model.state_dict(), model.state_dict())

    def __deepcopy__(self, memo: dict[int, Any]) -> "CompiledLearner":
        """A plain copy would part the views of its arrays, and never learn."""
        model = copy.deepcopy(self.model, memo)
        network = model.as_compiled()
        assert network
        twin = CompiledLearner(model, network)
        twin.load_state_dict(self.state_dict())
        return twin

    def values(self, inputs: Array, draw: int, count: int) -> Array:
        if inputs.shape != self._input_shape or inputs.strides != (4,) or inputs.dtype.kind != "f":
            raise ValueError(f"Expected float32 of {self._input_shape}, not {inputs!r}.")
        return self._network.values(self._online, inputs, draw, count)

    def update(self, batch: Batch, draw: int) -> None:
        self._update(batch, draw, NO_FLOATS)

    def regress(self, inputs: Array, actions: Array, targets: Array, draw: int) -> Array:
        predictions = np.empty(targets.shape, np.float32)
        self._update(regression(inputs, actions, targets), draw, predictions)
        return predictions

    def _update(self, batch: Batch, draw: int, predictions: Array) -> None:
        network, learning, draws = (
            self._network,
            self._learning,
            pass_draws(draw, *self._target_rule),
        )
        observations, actions, rewards, discounts, legal = batch
        dense, ones = as_inputs(observations)
        arguments = (
            network.layers,
            self._rule,
            network.weights(self._online, self._target, draws),
            draws,
            (dense, ones, actions, rewards.reshape(-1, len(actions)), discounts, legal),
            network.priors(observations),
            self._gradient,
            predictions,
        )
        self._td_gradient = self._td_gradient or typed_like(td_gradient, *arguments)
        self._loss += self._td_gradient(*arguments)
        network.finish_gradient(self._gradient)
        self.updates += 1
        if self._whitened:
            self._whitening.apply(self._whitened, self.updates)
        rate, largest_norm = learning.learning_rate, learning.max_grad_norm
        self._optimise(self._store, self._decay, rate, largest_norm, self.updates)
        network.refresh(self._online)
        if learning.target_update_every and self.updates % learning.target_update_every == 0:
            self._copy[:] = self._online

    def take_loss(self) -> float:
        loss, self._loss = self._loss, 0.0
        return loss

    def _load(self, online: Views, target: Views) -> None:
        for views, weights in ((self._copy_views, target), (self._online_views, online)):
            self.model.load_state_dict(weights)  # Checks the names and the shapes.
            for name, view in views.items():
                view.copy_(weights[name])
        for parameters in (self._copy, self._online):
            self._network.refresh(parameters)

    def state_dict(self) -> dict[str, Any]:
        first, second = map(_copied, self._moment_views)
        is_adam = self._optimise is adam
        return {
            "weights": _copied(self._online_views),
            "target": _copied(
                self._copy_views if self._target is self._copy else self._online_views
            ),
            "moments": {name: [first[name], second[name]] for name in first if is_adam},
            "whitening": self._whitening.state_dict(),
            "updates": self.updates,
            "loss": self._loss,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._load(state["weights"], state["target"])
        self.updates, self._loss = state["updates"], state["loss"]
        self._whitening.load_state_dict(state.get("whitening", {}), self._gradient)
        for order, views in enumerate(self._moment_views):
            for name, view in views.items():
                view[...] = state["moments"][name][order] if state["moments"] else 0


def _copied(views: Views) -> Views:
    return {name: view.clone(memory_format=torch.contiguous_format) for name, view in views.items()}

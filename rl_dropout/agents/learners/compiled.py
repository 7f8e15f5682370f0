"""The fast learner: dropout MLPs on the CPU, through numba."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_dropout.agents.learners.protocol import ADAM_BETAS, ADAM_EPSILON
from rl_dropout.agents.models import DropoutMlp, QModel
from rl_dropout.agents.replay import Array, Problem, Replay
from rl_dropout.agents.settings import Learning
from rl_dropout.kernels import td as kernels
from rl_dropout.kernels.arrays import aligned_zeros
from rl_dropout.kernels.matmul import padded
from rl_dropout.kernels.td import (
    DECAY,
    FIRST_MOMENT,
    ONLINE,
    PRIOR,
    SECOND_MOMENT,
    TARGET_COPY,
)


class CompiledLearner:
    backend = "compiled"
    device = torch.device("cpu")

    @staticmethod
    def supports(model: QModel, problem: Problem) -> bool:
        return isinstance(model, DropoutMlp) and len(problem.input_shape) == 1

    def __init__(self, model: QModel, problem: Problem, learning: Learning) -> None:
        assert isinstance(model, DropoutMlp)
        self.model: QModel = model
        self.learning, self.updates, self._loss = learning, 0, 0.0
        self._input_shape = problem.input_shape
        self._sizes = [*problem.input_shape, *model.hidden, problem.n_actions]
        layers, length = [], 0
        for index, inputs in enumerate(self._sizes[:-1]):
            shape = padded(inputs), padded(self._sizes[index + 1])
            layers.append((inputs, *shape, length, model.dropout.get(index, 0.0)))
            length += (shape[0] + 1) * shape[1]
        self._network = kernels.Network(
            store=aligned_zeros(kernels.STORE_ROWS, length),
            layers=np.array(layers, kernels.LAYER),
            actions=problem.n_actions,
            pool_key=model.pool_key,
            pool_size=model.pool_size,
            prior_scale=model.prior_scale,
        )
        self._rule = kernels.Rule(
            batch_size=learning.batch_size,
            gamma=learning.gamma,
            largest_slope=1.0 if learning.loss == "huber" else math.inf,
            double_q=learning.double_q,
            shares_draw=model.targets == "shared",
            mean_targets=model.targets == "mean",
            target_row=int(TARGET_COPY if learning.target_update_every else ONLINE),
            max_grad_norm=learning.max_grad_norm,
            learning_rate=learning.learning_rate,
            adam=learning.optimizer == "adam",
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            epsilon=ADAM_EPSILON,
        )
        self._network_fields, self._rule_fields = tuple(self._network), tuple(self._rule)
        for name, view in self._views(DECAY).items():
            view.fill_(learning.weight_decay if name.endswith("weight") else 0)
        for row in (ONLINE, TARGET_COPY):
            self._load(row, model.state_dict())

    def values(self, observation: Array, draw: int, count: int) -> Array:
        if observation.shape != self._input_shape:
            raise ValueError(f"Expected an input of {self._input_shape}, not {observation.shape}.")
        return kernels.values(self._network_fields, observation, draw, count)

    def update(self, replay: Replay, draw: int) -> None:
        self.updates += 1
        self._loss += kernels.update(
            self._network_fields, self._rule_fields, replay.arrays, len(replay), draw, self.updates
        )
        period = self.learning.target_update_every
        if period and self.updates % period == 0:
            self._network.store[TARGET_COPY] = self._network.store[ONLINE]

    def take_loss(self) -> float:
        loss, self._loss = self._loss, 0.0
        return loss

    def _views(self, row: int, module: str = "network") -> dict[str, Tensor]:
        """A row of the store as the torch model's parameters: its names and shapes, unpadded."""
        views, store = {}, torch.from_numpy(self._network.store[row])
        for index, (inputs, height, width, start, _) in enumerate(self._network.layers.tolist()):
            block = store[start : start + (height + 1) * width].view(height + 1, width)
            block = block[:, : self._sizes[index + 1]]
            views[f"{module}.layers.{index}.weight"] = block[:inputs].T
            views[f"{module}.layers.{index}.bias"] = block[height]
        return views

    def _model_views(self, row: int) -> dict[str, Tensor]:
        return self._views(row) | (self._views(PRIOR, "prior") if self._network.pool_size else {})

    def _load(self, row: int, weights: dict[str, Tensor]) -> None:
        self.model.load_state_dict(weights)  # Checks the names and the shapes.
        for name, view in self._model_views(row).items():
            view.copy_(weights[name])

    def state_dict(self) -> dict[str, Any]:
        def copied(views: dict[str, Tensor]) -> dict[str, Tensor]:
            layout = torch.contiguous_format
            return {name: view.clone(memory_format=layout) for name, view in views.items()}

        first, second = (copied(self._views(row)) for row in (FIRST_MOMENT, SECOND_MOMENT))
        return {
            "weights": copied(self._model_views(ONLINE)),
            "target": copied(self._model_views(self._rule.target_row)),
            "moments": {name: [first[name], second[name]] for name in first if self._rule.adam},
            "updates": self.updates,
            "loss": self._loss,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._load(TARGET_COPY, state["target"])
        self._load(ONLINE, state["weights"])
        self.updates, self._loss = state["updates"], state["loss"]
        for order, row in enumerate((FIRST_MOMENT, SECOND_MOMENT)):
            for name, view in self._views(row).items():
                view[...] = state["moments"][name][order] if state["moments"] else 0

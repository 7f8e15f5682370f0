"""The reference learner: any Q-model, on any device."""

import copy
import functools
from typing import Any

import torch
from torch import Tensor, nn

from rl_dropout.agents.layers import upload
from rl_dropout.agents.learners.protocol import ADAM_BETAS, ADAM_EPSILON
from rl_dropout.agents.models import QModel
from rl_dropout.agents.replay import Array, Replay
from rl_dropout.agents.settings import Learning
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import BATCH, MEAN, PREDICTION, SELECTION, TARGET, choices


def td_targets(
    rewards: Tensor, terminated: Tensor, next_values: Tensor, ranking: Tensor, gamma: float
) -> Tensor:
    """r + γ Q(next, the action that `ranking` puts first). Values are [..., rows, actions]."""
    future = next_values.gather(-1, ranking.max(dim=-1, keepdim=True).indices).squeeze(-1)
    return rewards + gamma * future.masked_fill(terminated, 0)


def td_loss(predictions: Tensor, targets: Tensor, kind: str) -> Tensor:
    if kind == "huber":
        return nn.functional.smooth_l1_loss(predictions, targets)
    return 0.5 * nn.functional.mse_loss(predictions, targets)


def as_floats(observations: Tensor) -> Tensor:
    return observations.float() / 255 if observations.dtype == torch.uint8 else observations


class TorchLearner:
    backend = "torch"

    def __init__(self, model: QModel, learning: Learning, device: torch.device) -> None:
        self.device, self.learning, self.updates = device, learning, 0
        self.target = copy.deepcopy(model).to(device) if learning.target_update_every else model
        self.model = model.to(device)
        self._trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self._loss = torch.zeros((), device=device)

    @functools.cached_property  # Making one takes a second, which a loaded agent need not pay.
    def _optimizer(self) -> torch.optim.Optimizer:
        weights: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in self._trained.items():
            (weights if parameter.ndim > 1 and "bias" not in name else others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": self.learning.weight_decay},
            {"params": others},
        ]
        rate, fused = self.learning.learning_rate, self.device.type in ("cpu", "cuda")
        if self.learning.optimizer == "adam":
            return torch.optim.Adam(groups, rate, ADAM_BETAS, ADAM_EPSILON, fused=fused)
        return torch.optim.SGD(groups, rate, fused=fused)

    @torch.no_grad()
    def values(self, observation: Array, draw: int, count: int) -> Array:
        inputs = as_floats(upload(observation[None].repeat(count, axis=0), self.device))
        return self.model.forward(inputs, draw).cpu().numpy()

    def update(self, replay: Replay, draw: int) -> None:
        model, learning = self.model, self.learning
        rows = choices(derive(draw, BATCH), learning.batch_size, len(replay))
        observations, actions, rewards, next_observations, terminated = replay.batch(rows)

        def target_draw(purpose: int) -> int:
            if model.targets == "mean":
                return MEAN
            return derive(draw, PREDICTION if model.targets == "shared" else purpose)

        with torch.no_grad():
            next_inputs = as_floats(next_observations)
            ranking = next_values = self.target.batch_values(next_inputs, target_draw(TARGET))
            if learning.double_q:
                ranking = model.batch_values(next_inputs, target_draw(SELECTION))
            targets = td_targets(rewards, terminated, next_values, ranking, learning.gamma)
        values = model.batch_values(as_floats(observations), derive(draw, PREDICTION))
        predictions = values.gather(-1, actions.expand_as(targets).unsqueeze(-1)).squeeze(-1)
        loss = td_loss(predictions, targets, learning.loss)
        self._loss += loss.detach()

        if targets.ndim > 1:  # Each member of an ensemble learns as fast as a lone network.
            loss = loss * len(targets)
        if (penalty := model.penalty()) is not None:
            loss = loss + penalty
        for parameter in self._trained.values():
            parameter.grad = None
        loss.backward()
        if learning.max_grad_norm:
            model.clip_gradients(learning.max_grad_norm)
        self._optimizer.step()

        self.updates += 1
        if learning.target_update_every and self.updates % learning.target_update_every == 0:
            self.target.load_state_dict(model.state_dict())

    def take_loss(self) -> float:
        loss, self._loss = self._loss.item(), torch.zeros_like(self._loss)
        return loss

    def state_dict(self) -> dict[str, Any]:
        def on_cpu(tensor: Tensor) -> Tensor:
            return tensor.to("cpu", copy=True)

        slots = {name: self._optimizer.state.get(p, {}) for name, p in self._trained.items()}
        return {
            "weights": {name: on_cpu(value) for name, value in self.model.state_dict().items()},
            "target": {name: on_cpu(value) for name, value in self.target.state_dict().items()},
            "moments": {
                name: [on_cpu(slot["exp_avg"]), on_cpu(slot["exp_avg_sq"])]
                for name, slot in slots.items()
                if "exp_avg" in slot
            },
            "updates": self.updates,
            "loss": self._loss.item(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.target.load_state_dict(state["target"])
        self.model.load_state_dict(state["weights"])
        self.updates = state["updates"]
        self._loss = torch.full((), state["loss"], device=self.device)
        for name, moments in state["moments"].items():
            parameter = self._trained[name]
            first, second = (torch.empty_like(parameter).copy_(moment) for moment in moments)
            counter_device = self.device if self._optimizer.defaults["fused"] else "cpu"
            self._optimizer.state[parameter] = {
                "step": torch.tensor(float(self.updates), device=counter_device),
                "exp_avg": first,
                "exp_avg_sq": second,
            }

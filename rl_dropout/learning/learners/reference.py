"""The reference learner: any Q-model, on any device."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_dropout.kernels.draws import MEAN, pass_draws
from rl_dropout.kernels.optimisers import ADAM_BETAS, ADAM_EPSILON
from rl_dropout.learning.devices import has_bfloat16, upload
from rl_dropout.learning.learners.protocol import decays, target_rule
from rl_dropout.learning.learners.whitening import Whitening, layers_of
from rl_dropout.learning.models.base import QModel
from rl_dropout.learning.models.layers import Convolutions, in_bfloat16
from rl_dropout.learning.models.own_network import learning_pass, trained_in_eval_mode
from rl_dropout.learning.types import Array, Batch, dense, regression
from rl_dropout.uncertainty.sampling import seeded

Pass = Callable[[Tensor, Tensor | None], Tensor]


def best_next_values(next_values: Tensor, ranking: Tensor, legal: Tensor) -> Tensor:
    """Of the legal action that is first in `ranking`. Values are [..., rows, actions]."""
    if len(legal):
        ranking = ranking.masked_fill(~legal, -torch.inf)
    return next_values.gather(-1, ranking.max(dim=-1, keepdim=True).indices).squeeze(-1)


def td_loss(predictions: Tensor, targets: Tensor, kind: str) -> Tensor:
    if kind == "huber":
        return nn.functional.smooth_l1_loss(predictions, targets)
    return 0.5 * nn.functional.mse_loss(predictions, targets)


def as_floats(observations: Tensor) -> Tensor:
    return observations.float().div_(255) if observations.dtype == torch.uint8 else observations


class TorchLearner:
    backend = "torch"

    def __init__(self, model: QModel, device: torch.device) -> None:
        learning = model.spec.learning
        self.device, self.learning, self.updates = device, learning, 0
        self.target = copy.deepcopy(model).to(device) if learning.target_update_every else model
        self.model = model.to(device)
        self._trained = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self._loss, self._whitening = torch.zeros((), device=device), Whitening()
        if model.spec.has_pictures:
            # Once it has freed so large a block, glibc keeps smaller ones for reuse (mallopt(3)).
            # Otherwise every batch's tensors are new pages, which the kernel must zero.
            np.empty(30 << 20, np.uint8)
        parts = [*self.model.modules(), *self.target.modules()] if has_bfloat16(device) else []
        self._rounded_in_updates = [part for part in parts if isinstance(part, Convolutions)]
        # The built-in models switch their own networks' modes.
        is_built_in = type(model).__module__.startswith("rl_dropout.")
        self._left_in_eval_mode = nn.ModuleList([] if is_built_in else trained_in_eval_mode(model))

    @functools.cached_property  # Making one takes a second, which a loaded agent need not pay.
    def _optimizer(self) -> torch.optim.Optimizer:
        decay = self.learning.weight_decay
        weights: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in self._trained.items():
            (weights if decay and decays(name, parameter) else others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": decay},
            {"params": others},
        ]
        groups = [group for group in groups if group["params"]]  # Each costs time at every step.
        rate, fused = self.learning.learning_rate, self.device.type in ("cpu", "cuda", "mps")
        if self.learning.optimizer == "sgd":
            return torch.optim.SGD(groups, rate, fused=fused)
        return torch.optim.Adam(groups, rate, ADAM_BETAS, ADAM_EPSILON, fused=fused)

    @torch.no_grad()
    def values(self, inputs: Array, draw: int, count: int) -> Array:
        noise = [] if draw == MEAN else [self.model.draw_noise(draw, count)]
        row, *uploaded = upload([inputs[None], *noise], self.device)
        rows = as_floats(row.clone())  # The model may write to it.
        if count > 1:
            rows = rows.repeat(count, *[1] * inputs.ndim)
        return self._pass(self.model.forward, rows, draw, next(iter(uploaded), None)).cpu().numpy()

    @torch.no_grad()
    def means(self, inputs: Array) -> Array:
        """[rows, actions], for a batch."""
        [rows] = upload([inputs], self.device)
        with self.model.unlogged():  # A checkpoint may split a block, and must change no log.
            return self.model.forward(as_floats(rows), None).cpu().numpy()

    def _pass(self, method: Pass, inputs: Tensor, draw: int, noise: Tensor | None) -> Tensor:
        if draw == MEAN:
            return method(inputs, None)
        with seeded(draw, self.device):
            return method(inputs, noise)

    def update(self, batch: Batch, draw: int) -> None:
        self._update(batch, draw)

    def regress(self, inputs: Array, actions: Array, targets: Array, draw: int) -> Array:
        predictions = self._update(regression(inputs, actions, targets), draw)
        return predictions.detach().reshape(-1, len(actions)).cpu().numpy()

    def _update(self, batch: Batch, draw: int) -> Tensor:
        model, learning, rows = self.model, self.learning, len(batch.actions)
        draws = pass_draws(draw, *target_rule(model))[: 3 if learning.double_q else 2]
        noise = {each: model.training_noise(each, rows) for each in draws if each != MEAN}
        arrays = [dense(batch.observations, model.spec.input_shape[0]), batch.actions, batch.legal]
        arrays += [batch.rewards.astype(np.float32), batch.discounts.astype(np.float32)]
        both, actions, legal, targets, discounts, *uploaded = upload(
            [*arrays, *noise.values()], self.device
        )
        inputs, next_inputs = as_floats(both[:rows]), as_floats(both[rows:])
        noises = dict(zip(noise, uploaded, strict=True))

        def values_of(network: QModel, inputs: Tensor, draw: int) -> Tensor:
            with in_bfloat16(self._rounded_in_updates):
                return self._pass(network.training_values, inputs, draw, noises.get(draw))

        if len(next_inputs):
            with torch.no_grad():
                ranking = next_values = values_of(self.target, next_inputs, draws[1])
                if learning.double_q:
                    ranking = values_of(model, next_inputs, draws[2])
                targets = targets + discounts * best_next_values(next_values, ranking, legal)
        with learning_pass(self._left_in_eval_mode):
            values = values_of(model, inputs, draws[0])
        predictions = values.gather(-1, actions.expand(values.shape[:-1]).unsqueeze(-1)).squeeze(-1)
        loss = td_loss(predictions, targets.squeeze(0).expand_as(predictions), learning.loss)
        self._loss += loss.detach()

        if predictions.ndim > 1:  # Each member of an ensemble learns as fast as a lone network.
            loss = loss * len(predictions)
        if (penalty := model.penalty()) is not None:
            loss = loss + penalty
        for parameter in self._trained.values():
            parameter.grad = None
        loss.backward()
        self.updates += 1
        if learning.optimizer == "whitened-adam":
            gradients = {name: parameter.grad for name, parameter in self._trained.items()}
            self._whitening.apply(layers_of(gradients), self.updates)
        if learning.max_grad_norm:
            model.clip_gradients(learning.max_grad_norm)
        self._optimizer.step()

        if learning.target_update_every and self.updates % learning.target_update_every == 0:
            self.target.load_state_dict(model.state_dict())
        return predictions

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
            "whitening": self._whitening.state_dict(),
            "updates": self.updates,
            "loss": self._loss.item(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.target.load_state_dict(state["target"])
        self.model.load_state_dict(state["weights"])
        self.updates = state["updates"]
        self._loss = torch.full((), state["loss"], device=self.device)
        self._whitening.load_state_dict(state.get("whitening", {}), self._loss)
        for name, moments in state["moments"].items():
            parameter = self._trained[name]
            first, second = (torch.empty_like(parameter).copy_(moment) for moment in moments)
            counter_device = self.device if self._optimizer.defaults["fused"] else "cpu"
            self._optimizer.state[parameter] = {
                "step": torch.tensor(float(self.updates), device=counter_device),
                "exp_avg": first,
                "exp_avg_sq": second,
            }

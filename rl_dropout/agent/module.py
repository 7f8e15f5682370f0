"""The greedy policy as one plain torch module, from raw observations to values and actions."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from rl_dropout.agent import masks
from rl_dropout.agent.encoding import Description, Encoder, has_channels_last
from rl_dropout.errors import UserError
from rl_dropout.kernels.scaling import CLIP, GAIN, SHIFT
from rl_dropout.learning.q_function import QFunction


class GreedyModule(nn.Module):
    """It mirrors `Encoder` and `Scales`, and every export is checked against those."""

    divisors: Tensor
    transform: Tensor
    actions: Tensor
    places: Tensor

    def __init__(self, encoder: Encoder, q: QFunction, reads_mask: bool) -> None:
        super().__init__()
        self.model = copy.deepcopy(q.learner.model).cpu()
        self.model.load_state_dict(q.learner.state_dict()["weights"])  # Its own may be stale.
        self._space = encoder.description["observations"]
        self._is_binary, self._mask_width = encoder.actions.is_binary, encoder.actions.mask_width
        self._settings, self._reward_scale = self.model.spec.model, q.scales.reward
        self._reads_mask = reads_mask
        self.register_buffer("divisors", torch.tensor(encoder.divisors, dtype=torch.float64))
        self.register_buffer("transform", torch.tensor(q.scales.state_dict()["transform"]))
        self.register_buffer("actions", torch.tensor(encoder.actions.table))
        self.register_buffer("places", torch.tensor(encoder.actions.places))
        self.requires_grad_(False).eval()

    def forward(
        self,
        observation: Any,
        mask: Tensor | None = None,
        previous_observation: Any = None,
        previous_action: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """[rows, actions] in the environment's units, and the actions. Inputs have rows first.

        The last two are for the one-step memory. At an episode's start, leave them out, or give a
        `previous_action` that is none of the actions.
        """
        with torch.no_grad():  # With gradients, a pass would move BatchNorm's statistics.
            inputs = self._inputs(observation, previous_observation, previous_action)
            values: Tensor = self.model.forward(inputs, None) * self._reward_scale
        if mask is None and self._reads_mask:
            mask = masks.observed(observation, self._space, self._mask_width)
        legal = values if mask is None else values.masked_fill(self._illegal(mask), -torch.inf)
        return values, self.actions[legal.argmax(dim=1)]

    def _illegal(self, mask: Any) -> Tensor:
        flat = torch.cat([part.flatten(1) for part in pytree.tree_leaves(mask)], dim=1)
        if self._is_binary and 2 * flat.shape[1] == self._mask_width:
            flat = torch.stack([flat != 1, flat != 0], dim=2).flatten(1).long()
        if flat.shape[1] != self._mask_width:
            raise UserError(f"A mask needs {self._mask_width} values a row, not {flat.shape[1]}.")
        return (flat[:, self.places] == 0).any(dim=2)

    def _inputs(self, observation: Any, before: Any, action: Tensor | None) -> Tensor:
        if self._space.get("is_image"):
            image = observation.movedim(-1, -3) if has_channels_last(self._space) else observation
            stretch = float(255 // self._space["bounds"].max())
            return image.reshape(image.shape[0], -1, *image.shape[-2:]).float() * stretch / 255  # type: ignore[no-any-return]
        inputs = _flat(self._space, observation) / self.divisors
        if self._settings.memory:
            inputs = torch.cat([inputs, self._remembered(inputs, before, action)], dim=1)
        if self.transform.numel():
            inputs = ((inputs - self.transform[SHIFT]) * self.transform[GAIN]).clamp(-CLIP, CLIP)
        return inputs.float()

    def _remembered(self, inputs: Tensor, before: Any, action: Tensor | None) -> Tensor:
        actions = self.actions.reshape(len(self.actions), -1)
        if action is None:
            return inputs.new_zeros(inputs.shape[0], inputs.shape[1] + len(actions))
        taken = (action.reshape(action.shape[0], 1, -1) == actions).all(dim=2).double()
        earlier = _flat(self._space, before) / self.divisors * taken.sum(dim=1, keepdim=True)
        return torch.cat([earlier, taken * self._settings.memory_action_scale], dim=1)


def _flat(space: Description, raw: Any) -> Tensor:
    if space["kind"] == "parts":
        return torch.cat([_flat(part, raw[key]) for key, part in space["parts"].items()], dim=1)
    values: Tensor = raw.reshape(raw.shape[0], -1).double()
    if space["kind"] == "box":
        return values
    one_hots = [
        values[:, index, None] == torch.arange(start, start + size, device=raw.device).double()
        for index, (start, size) in enumerate(zip(space["starts"], space["sizes"], strict=True))
    ]
    return torch.cat([one_hot.double() for one_hot in one_hots], dim=1)

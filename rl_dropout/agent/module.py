"""The greedy policy as one plain torch module, from raw observations to values and actions."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from rl_dropout.agent import masks
from rl_dropout.agent.action_spaces import Description, assembled, leaves
from rl_dropout.agent.encoding import Encoder, convolves_parts
from rl_dropout.agent.pictures import PictureReader
from rl_dropout.errors import UserError
from rl_dropout.kernels.scaling import CLIP, GAIN, SHIFT
from rl_dropout.learning.q_function import QFunction

_NO_ACTION = "one that does not exist (the first less 1, or NaN if it is continuous)"
ABOUT_MEMORY = f"At an episode's start, give as previous_action {_NO_ACTION}."
ABOUT_HISTORY = (
    "Each observation is the last {steps}, from the oldest, on the axis after the rows. "
    "previous_action and previous_reward hold the {between} between them. Early in an episode, "
    f"fill the front with its first observation, rewards of 0, and as the action {_NO_ACTION}."
)


class GreedyModule(nn.Module):
    """It mirrors `Encoder` and `Scales`, and every export is checked against those."""

    divisors: Tensor
    means: Tensor
    deviations: Tensor
    transform: Tensor
    places: Tensor
    bounds: Tensor | None

    def __init__(self, encoder: Encoder, q: QFunction) -> None:
        super().__init__()
        with q.learner.model.unlogged():
            self.model = copy.deepcopy(q.learner.model).cpu()
        self.model.load_state_dict(q.average.weights())  # Its own may be stale.
        self._space = encoder.description["observations"]
        self._action_space, self._count = encoder.actions.space, encoder.actions.count
        self._is_binary, self._mask_width = encoder.actions.is_binary, encoder.actions.mask_width
        self._settings, self._reward_scale = self.model.spec.model, q.scales.reward
        self._reads_mask, self._widening = encoder.reads_mask, q.scales.widening
        self.register_buffer("divisors", torch.tensor(encoder.divisors, dtype=torch.float64))
        means, deviations = encoder.normaliser or (0.0, 1.0)
        self.register_buffer("means", torch.tensor(means, dtype=torch.float64))
        self.register_buffer("deviations", torch.tensor(deviations, dtype=torch.float64))
        self.register_buffer("transform", torch.tensor(q.scales.state_dict()["transform"]))
        self.actions = nn.Module()
        for number, batch in enumerate(encoder.actions.batches()):
            self.actions.register_buffer(f"part_{number}", torch.tensor(batch))
        self.register_buffer("places", torch.tensor(encoder.actions.places))
        schema = encoder.schema
        self.register_buffer(
            "bounds", torch.tensor(schema.bounds) if schema and schema.limits else None
        )
        self.requires_grad_(False).eval()

    def forward(
        self,
        observation: Any,
        mask: Any = None,
        previous_observation: Any = None,
        previous_action: Any = None,
        previous_reward: Tensor | None = None,
    ) -> tuple[Tensor, Any]:
        """[rows, actions] in the environment's units, and the actions. Inputs have rows first.

        The last three are for a history or the one-step memory: see `ABOUT_HISTORY` and
        `ABOUT_MEMORY`. With the memory, they may be left out at an episode's start. A row that the
        agent would refuse, as for a NaN or an empty mask, gets the first action less 1, or NaN.
        """
        if self._settings.history > 1:
            inputs = self._history(observation, previous_action, previous_reward)
            observation = pytree.tree_map(lambda steps: steps[:, -1], observation)
        else:
            inputs = self._inputs(observation, previous_observation, previous_action)
        has_answer = inputs.isfinite().flatten(1).all(dim=1)
        if self.transform.numel():
            inputs = ((inputs - self.transform[SHIFT]) * self.transform[GAIN]).clamp(-CLIP, CLIP)
        with torch.no_grad():  # With gradients, a pass would move BatchNorm's statistics.
            values: Tensor = self.model.forward(inputs.float(), None)
        if mask is None and self._reads_mask:
            mask = masks.observed(observation, self._space, (self._mask_width, self._count))
        ranked = values
        if mask is not None:
            legal = self._legal(mask)
            ranked, has_answer = values.where(legal, -torch.inf), has_answer & legal.any(dim=1)
        if self.bounds is not None:
            features = observation[:, None].to(self.bounds.dtype)
            within = ((self.bounds[0] <= features) & (features <= self.bounds[1])).all(dim=2)
            within = within & (ranked > -torch.inf)
            ranked = ranked.where(within | ~within.any(dim=1, keepdim=True), -torch.inf)
        best = ranked.argmax(dim=1).where(has_answer, self._count)
        if self._widening:
            gaps = ranked.amax(dim=1, keepdim=True) - values
            values = values + (gaps * self._widening / (self._widening + 1)).clamp(0, 1)
        parts = (batch[best] for batch in self.actions.buffers())
        return values * self._reward_scale, assembled(self._action_space, lambda _: next(parts))

    def _legal(self, mask: Any) -> Tensor:
        if isinstance(mask, dict):
            mask = [mask.get(key) for key in self._action_space["parts"]]
        parts = [part.flatten(1) for part in pytree.tree_leaves(mask) if part is not None]
        flat = torch.cat(parts, dim=1)
        if flat.shape[1] == self._count != self._mask_width:
            return flat != 0
        if self._is_binary and 2 * flat.shape[1] == self._mask_width:
            flat = torch.stack([flat != 1, flat != 0], dim=2).flatten(1).long()
        if flat.shape[1] != self._mask_width:
            raise UserError(f"A mask needs {self._mask_width} values a row, not {flat.shape[1]}.")
        allowed = flat[:, self.places] != 0
        is_fallback = ~allowed.any(dim=1, keepdim=True) & (self.places == self.places[0])
        return (allowed | is_fallback).all(dim=2) & (flat != 0).any(dim=1, keepdim=True)

    def _inputs(self, observation: Any, before: Any, action: Any) -> Tensor:
        inputs = self._encoded(observation)
        if self._space.get("is_image"):
            stretch = float(PictureReader(self._space["bounds"], "auto").stretch)
            return inputs.reshape(-1, *self.model.spec.input_shape) * stretch / 255
        if not self._settings.memory:
            return inputs
        if action is None:
            return nn.functional.pad(inputs, (0, inputs.shape[1] + self._count))
        taken = self._one_hot(action)
        earlier = self._encoded(before).where(taken.sum(dim=1, keepdim=True) > 0, 0)
        return torch.cat([inputs, earlier, taken * self._settings.memory_action_scale], dim=1)

    def _history(self, observation: Any, action: Any, reward: Tensor | None) -> Tensor:
        steps = self._settings.history
        if action is None or reward is None or reward.shape[1:] != (steps - 1,):
            raise UserError(ABOUT_HISTORY.format(steps=steps, between=steps - 1))
        observation, action = pytree.tree_map(lambda x: x.flatten(0, 1), (observation, action))
        seen = self._encoded(observation).reshape(reward.shape[0], steps, -1)
        taken = self._one_hot(action).reshape(reward.shape[0], steps - 1, -1)
        between = torch.cat([taken, reward[..., None].to(seen.dtype)], dim=2)
        return torch.cat([seen, nn.functional.pad(between, (0, 0, 1, 0))], dim=2).flatten(1)

    def _one_hot(self, action: Any) -> Tensor:
        """Of the nearest action. All zeros for one that is out of bounds, or NaN."""
        dtype, given, known = self.means.dtype, [], []
        parts = zip(leaves(self._action_space, action), self.actions.buffers(), strict=True)
        for (_, part), batch in parts:
            given.append(part.reshape(part.shape[0], 1, batch[0].numel()).to(batch.dtype).to(dtype))
            known.append(batch[:-1].reshape(self._count, batch[0].numel()).to(dtype))
        row, rows = torch.cat(given, dim=2), torch.cat(known, dim=1)
        nearest = (row - rows).abs().sum(dim=2).argmin(dim=1, keepdim=True)
        is_action = ((row >= rows[0]) & (row <= rows[-1])).all(dim=2)
        return ((nearest == torch.arange(self._count, device=row.device)) & is_action).to(dtype)

    def _encoded(self, raw: Any) -> Tensor:
        return (self._flat(self._space, raw) / self.divisors - self.means) / self.deviations

    def _flat(self, space: Description, raw: Any) -> Tensor:
        if space["kind"] == "parts":
            parts = [self._flat(part, raw[key]) for key, part in space["parts"].items()]
            return torch.cat(parts, dim=1)
        if space.get("is_image") and (space is self._space or convolves_parts(self._settings)):
            reader = PictureReader(space["bounds"], self._settings.pictures)
            raw = raw.movedim(-1, -3) if reader.has_channels_last else raw
        values: Tensor = raw.reshape(raw.shape[0], -1).to(self.means.dtype)
        if space["kind"] == "box":
            return values
        one_hots = [
            values[:, index, None]
            == torch.arange(start, start + size, device=raw.device).to(values.dtype)
            for index, (start, size) in enumerate(zip(space["starts"], space["sizes"], strict=True))
        ]
        # A value outside its space gives 0 / 0.
        return torch.cat(
            [hot.to(values.dtype) / hot.sum(dim=1, keepdim=True) for hot in one_hots], dim=1
        )

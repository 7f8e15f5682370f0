"""From an environment's observations to a network's inputs.

A space is first described in plain types, so that a saved agent can act without its environment.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_dropout.agent import masks
from rl_dropout.agent.action_spaces import Description, describe_actions, describe_discrete
from rl_dropout.agent.actions import actions_of
from rl_dropout.agent.pictures import PictureReader, wrong_shape
from rl_dropout.envs.memory import Memory
from rl_dropout.errors import OLD_API, UserError
from rl_dropout.kernels.jit import kernel
from rl_dropout.learning.history import History
from rl_dropout.learning.settings import Model
from rl_dropout.learning.types import Array, Picture, Problem
from rl_dropout.tables.learned_rows import LearnedRows, RowLedger
from rl_dropout.tables.schema import RowSpace, Schema

Encode = Callable[[Any], Array]

MAX_FEATURES = 10_000_000
_NO_REAL_BOUND = 1e6  # Environments often write the largest float where they mean infinity.
# Values up to here are left as they are: their bounds are often far beyond what they usually reach.
_USABLE_BOUND = 32


def describe(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Description:
    for space in (actions, observations):
        if type(space).__module__.startswith("gym."):
            raise UserError(f"The space {space} is from the package gym. {OLD_API}")
    description = {"actions": describe_actions(actions), "observations": _describe(observations)}
    if isinstance(observations, RowSpace) and actions == spaces.Discrete(
        len(observations.schema.actions)
    ):
        description["table"] = observations.schema.as_dict()
    return description


def _describe(space: spaces.Space[Any]) -> Description:
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            return describe_discrete(space)
        case spaces.MultiBinary():
            return _describe(spaces.Box(0, 1, space.shape))
        case spaces.Box():
            low, high = space.low.astype(np.float64), space.high.astype(np.float64)
            bounds = np.maximum(np.abs(low), np.abs(high))
            bounds = np.where((bounds > 0) & (bounds < _NO_REAL_BOUND), bounds, 1)
            is_image = bool(space.dtype == np.uint8) and 2 <= len(space.shape) <= 4
            box = {"kind": "box", "bounds": bounds.astype(np.float32), "is_image": is_image}
            return box | {"is_bytes": is_image, "is_wide": space.dtype.itemsize > 4}
        case spaces.Tuple():
            return {"kind": "parts", "parts": dict(enumerate(map(_describe, space.spaces)))}
        case spaces.Dict():
            return {"kind": "parts", "parts": {key: _describe(space[key]) for key in space}}
    raise UserError(
        f"Observations of the kind {type(space).__name__} are not supported. Wrap the environment "
        "to give Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict observations."
    )


def require_same_spaces(
    agent: object,
    theirs: Description,
    ours: Description,
    parts: Sequence[str] = ("observations", "actions"),
) -> None:
    for part in parts:
        before, now = _outline(theirs[part]), _outline(ours[part])
        if before != now:
            raise UserError(f"{agent} was trained on the {part} {before}, and these are {now}.")
    if "table" in theirs and "table" in ours:
        tables = [Schema.from_dict(each["table"]) for each in (theirs, ours)]
        names = [each.features + each.actions * ("actions" in parts) for each in tables]
        if names[0] != names[1]:
            raise UserError(f"{agent} is of another table. {tables[0]} This one has: {tables[1]}")


def _outline(space: Description) -> Any:
    """Without an observation's bounds, which may change with an environment's arguments."""
    if space["kind"] == "parts":
        return {key: _outline(part) for key, part in space["parts"].items()}
    if space["kind"] == "discrete":
        return f"Discrete of {space['sizes']} from {space['starts']}"
    if "low" in space:
        return f"Box from {space['low']} to {space['high']}"
    return f"{'Image' if space['is_bytes'] else 'Box'} of {space['bounds'].shape}"


@kernel
def _is_finite(values: Array) -> bool:
    misfits = 0
    for index in range(len(values)):  # Without a way out, this vectorises.
        misfits += not abs(values[index]) < math.inf
    return misfits == 0


@kernel
def _mark(values: Array, sizes: Array, starts: Array, one_hots: Array) -> bool:
    """Whether the values fit their space."""
    if len(values) != len(sizes):
        return False
    offset = 0
    for index in range(len(values)):
        if not 0 <= values[index] - starts[index] < sizes[index]:
            return False
        one_hots[offset + int(values[index] - starts[index])] = 1
        offset += sizes[index]
    return True


class FlatEncoding(NamedTuple):
    encode: Encode  # Gives a new vector of floats.
    divisors: Array  # What each feature has been divided by.
    pictures: tuple[tuple[int, PictureReader], ...] = ()  # Each with where it starts.


def convolves_parts(model: Model) -> bool:
    """Whether a picture that shares its inputs with numbers is still read as a picture."""
    return model.history > 1 or not model.memory


def _flat_encoding(space: Description, model: Model) -> FlatEncoding:
    if space["kind"] == "parts":
        return _joined({key: _flat_encoding(part, model) for key, part in space["parts"].items()})
    if space["kind"] == "discrete":
        return _one_hots(np.array(space["sizes"]), np.array(space["starts"]))
    if space["is_image"] and convolves_parts(model):
        read = PictureReader(space["bounds"], model.pictures)
        divisors = np.full(space["bounds"].size, 255 / read.stretch)
        return FlatEncoding(lambda raw: read(raw).ravel() / np.float32(255), divisors, ((0, read),))
    return _numbers(space, model)


def _joined(parts: dict[Any, FlatEncoding]) -> FlatEncoding:
    pictures, size = [], 0
    for part in parts.values():
        pictures += [(size + start, reader) for start, reader in part.pictures]
        size += len(part.divisors)
    dtype = np.float32 if pictures else None

    def joined(raw: Any) -> Array:
        try:
            encoded = [part.encode(raw[key]) for key, part in parts.items()]
        except (LookupError, TypeError) as error:
            raise UserError(
                f"An observation must have the parts {list(parts)}, as its space does: {raw!r}."
            ) from error
        return np.concatenate(encoded, dtype=dtype)

    divisors = np.concatenate([part.divisors for part in parts.values()])
    return FlatEncoding(joined, divisors, tuple(pictures))


def _one_hots(sizes: Array, starts: Array) -> FlatEncoding:
    total = sum(sizes.tolist())
    _require_few(total)

    def one_hots(raw: Any) -> Array:
        encoded = np.zeros(total, np.float32)
        if not _mark(np.array(raw, np.float64).ravel(), sizes, starts, encoded):
            raise UserError(f"The observation {raw!r} is outside its declared space.")
        return encoded

    return FlatEncoding(one_hots, np.ones(total, np.float32))


def _numbers(space: Description, model: Model) -> FlatEncoding:
    bounds = space["bounds"].ravel()
    if not space["is_bytes"]:
        is_usable = (bounds >= 1) & (bounds <= _USABLE_BOUND)
        by_bounds = model.scale_observations and not model.standardises
        bounds = np.where(by_bounds & ~is_usable, bounds, np.float32(1))
    divides = (bounds != 1).any()
    # A small change in a large value, such as a clock's, survives only until it is standardised.
    dtype = np.float64 if model.standardises and space["is_wide"] else np.float32
    axes = space["bounds"].squeeze().shape

    def copy(raw: Any) -> Array:
        given = np.array(raw, dtype, order="C")
        encoded = given.ravel()
        if len(encoded) != len(bounds) or (given.ndim > 1 and given.squeeze().shape != axes):
            raise wrong_shape(raw, space["bounds"].shape)
        if not _is_finite(encoded):
            raise UserError("The environment gave an observation with a NaN or infinite value.")
        return encoded / bounds if divides else encoded

    return FlatEncoding(copy, bounds)


def _require_few(features: int) -> None:
    if features > MAX_FEATURES:
        raise UserError(f"An observation has {features:,} features; the limit is 10 million.")


class Normalisation(NamedTuple):
    """What Gymnasium's NormalizeObservation does to the observations that an agent learns from."""

    moments: dict[str, Any]  # The attributes of its `obs_rms`.
    epsilon: float
    is_last: bool  # No wrapper around it changes them further.


class Encoder:
    """An agent's encoding of observations, with its history or its one-step memory."""

    def __init__(self, description: Description, model: Model, obeys_masks: bool = True) -> None:
        self.description, self.model = description, model
        self.normalisation: Normalisation | None = None
        self.normaliser: tuple[Array, Array] | None = None  # What to subtract, and divide by.
        takes_rows = "table" in description and not description.get("is_wrapped")
        self.schema = Schema.from_dict(description["table"]) if takes_rows else None
        self.learned = RowLedger() if "table" in description else None
        self.actions = actions_of(
            description["actions"], model.action_bins, self.schema.actions if self.schema else ()
        )
        n_actions, space = self.actions.count, description["observations"]
        self.reads_mask = obeys_masks and masks.KEY in space.get("parts", ())
        self._memory = self._history = None
        self.pictures: tuple[Picture, ...] = ()  # Within flat inputs.
        self.newest = slice(None)  # Of the inputs: the part that starts with the observation.
        if space.get("is_image") and model.history == 1:
            if model.memory:
                raise UserError("The one-step memory cannot hold images. Pass --no-memory.")
            reader = PictureReader(space["bounds"], model.pictures)
            self._encode: Encode = reader
            self.divisors: Array = np.ones(space["bounds"].size)
            self.problem, self.notices = Problem(reader.shape, n_actions), reader.notices()
            return
        self._encode, self.divisors, readers = _flat_encoding(space, model)
        self.pictures = tuple(Picture(start, reader.shape) for start, reader in readers)
        self.notices = [notice for _, reader in readers for notice in reader.notices()]
        size = len(self.divisors)
        _require_few(size * model.history)
        if model.history > 1:
            self._history = History(model.history, size, n_actions)
            self.newest = slice(-self._history.width, None)
            size = model.history * self._history.width
        elif model.memory:
            self._memory = Memory(size, n_actions, model.memory_action_scale)
            size = 2 * size + n_actions
        self.problem = Problem((size,), n_actions)

    def use_schema(self, schema: Schema) -> None:
        """One with the same features and actions."""
        self.schema, self.description = schema, self.description | {"table": schema.as_dict()}

    def mask_in(self, observation: Any) -> Any:
        """None unless it holds one that is to be obeyed."""
        space = self.description["observations"]
        widths = self.actions.mask_width, self.actions.count
        return masks.observed(observation, space, widths) if self.reads_mask else None

    def state_dict(self) -> dict[str, Any]:
        normalisation = self.normalisation and self.normalisation._asdict()
        state: dict[str, Any] = {"spaces": self.description, "normalisation": normalisation}
        return state | ({"learned_rows": self.learned.rows} if self.learned else {})

    def carry(self, saved: dict[str, Any]) -> None:
        """What goes with a saved agent's weights: its rows, and what a wrapper did to inputs."""
        if self.learned:
            self.learned.add(LearnedRows.of(saved))
        self.normalisation = saved["normalisation"] and Normalisation(**saved["normalisation"])
        if self.normalisation and self.normalisation.is_last:
            moments = self.normalisation.moments
            deviations = np.sqrt(np.ravel(moments["var"]) + self.normalisation.epsilon)
            self.normaliser = np.ravel(moments["mean"]) / self.divisors, deviations

    def encode(
        self, raw: Any, before: Array | None = None, action: int = 0, reward: float = 0.0
    ) -> Array:
        """`action` on the inputs `before` earned `reward`, unless this is an episode's start."""
        try:
            encoded = self._encode(raw)
        except UserError:
            raise
        except (TypeError, ValueError) as error:
            advice = "Give it what training gave it, such as MiniGrid's observation['image']."
            if self.schema:
                advice = "decide and probabilities take a row, by its columns' names."
            raise UserError(
                f"An observation that is a {type(raw).__name__} does not fit this agent's space. "
                f"{advice}"
            ) from error
        if self.normaliser:
            encoded[:] = (encoded - self.normaliser[0]) / self.normaliser[1]
        if self._history:
            return self._history.joined(encoded, before, action, reward)
        return self._memory.joined(encoded, before, action) if self._memory else encoded


def single_value(name: str, value: Any) -> Any:
    """A number or a flag, which may come inside a tensor, a list or an array of one."""
    if isinstance(value, int | np.generic):
        return value
    array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    is_number, is_unset = isinstance(value, Number), value is None and name != "reward"
    if array.size != 1 or not (array.dtype.kind in "biuf" or is_number or is_unset):
        raise UserError(f"The environment's {name} must be a single value, not {value!r}.")
    return array.item()

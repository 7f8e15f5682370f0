"""Turning logged episodes into transitions, with the checks that a live step gets."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rl_dropout.agent import masks
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Transition

if TYPE_CHECKING:
    from rl_dropout.agent.agent import Agent

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")


def transitions_of(episode: Any, follower: "Agent") -> list[Transition]:
    """`follower` learns nothing. It is led through the episode, and so checks each step."""
    fields = {name: _field(episode, name) for name in FIELDS}
    if lacking := [name for name in FIELDS if fields[name] is None]:
        raise UserError(f"It has no {lacking[0]}. An episode needs: {', '.join(FIELDS)}.")
    observations, actions, *outcomes = fields.values()
    observations = _by_step(observations, follower.encoder.description["observations"])
    steps = len(actions)
    if not steps or [len(observations) - 1, *map(len, outcomes)] != [steps] * 4:
        counts = ", ".join(
            f"{len(each)} {name}"
            for name, each in zip(FIELDS, [observations, actions, *outcomes], strict=True)
        )
        raise UserError(
            f"It has {counts}. Give one more observation than the rest, and a step or more."
        )
    legal = (_field(episode, "infos") or {}).get(masks.KEY)
    if legal is None or not follower.config.exploration.action_masks:
        legal = [None] * (steps + 1)

    follower.reset()
    follower.see(observations[0], legal[0])
    transitions: list[Transition] = []
    for step, (action, reward, *ends) in enumerate(zip(actions, *outcomes, strict=True)):
        if transitions and (transitions[-1].terminated or transitions[-1].truncated):
            raise UserError(f"It goes on after its end at step {step - 1}. Split it there.")
        if (index := follower.encoder.actions.index(action)) is None:
            raise UserError(f"Its action {action} at step {step} is outside the action space.")
        follower.take(index)
        transitions.append(
            follower.observe(reward, observations[step + 1], ends[0], ends[1], legal[step + 1])
        )
    return transitions


def _field(episode: Any, name: str) -> Any:
    return episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None)


def _by_step(observations: Any, space: dict[str, Any]) -> Any:
    """Minari keeps a Dict's or a Tuple's observations by part, and not by step."""
    if space["kind"] != "parts" or not isinstance(observations, Mapping | tuple):
        return observations
    parts = {key: _by_step(observations[key], part) for key, part in space["parts"].items()}
    return [dict(zip(parts, step, strict=True)) for step in zip(*parts.values(), strict=True)]

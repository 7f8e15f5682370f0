"""Reading logged episodes, in the forms in which people keep them."""

from collections.abc import Iterable, Mapping
from typing import Any

from rl_dropout.agent import masks
from rl_dropout.agent.action_spaces import is_one_choice, leaves
from rl_dropout.agent.controller import ENDED
from rl_dropout.agent.encoding import Encoder
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Transition

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")

LOST_MASKS = (
    "This environment has action masks, but Minari's episodes hold none, so they teach that "
    "illegal actions are legal. Record them with record_infos=True, and start a new agent."
)


def transitions_of(episodes: Iterable[Any], agent: Any) -> tuple[list[list[Transition]], bool]:
    """And whether any masks may have been lost: Minari's default leaves no sign of them."""
    if isinstance(episodes, Mapping) or hasattr(episodes, "actions"):
        raise UserError("Give a list of episodes, or of a table's rows, even if there is only one.")
    logged, may_lack_masks = [], False
    for number, episode in enumerate(episodes):
        if _is_minaris(episode):
            _require_true_pictures(episodes, agent.encoder)
            may_lack_masks |= not (episode.infos or agent.encoder.reads_mask)
        try:
            logged.append(_followed(episode, agent.follower()))
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(f"Episode {number} (counting from 0): {error}") from error
    return logged, may_lack_masks


def _followed(episode: Any, follower: Any) -> list[Transition]:
    """Through an agent, so that a logged step gets the checks of a live one."""
    encoder, transitions = follower.encoder, []
    first, steps = _steps_of(episode, encoder, follower.config.exploration.action_masks)
    follower.set_observation(*first)
    for step, (action, *outcome) in enumerate(steps):
        if follower.position.phase == ENDED:
            raise UserError(f"It goes on after its end at step {step - 1}. Split it there.")
        index, _ = encoder.actions.checked(action, f"Its action at step {step} is", clips=True)
        if follower.position.legal is not None and not follower.position.legal[index]:
            raise UserError(f"Its action at step {step} is {action!r}, which its own mask forbids.")
        follower.commit_to(index)
        transitions.append(follower.observe(*outcome))
    return transitions


def _steps_of(
    episode: Any, encoder: Encoder, reads_masks: bool
) -> tuple[tuple[Any, Any], Iterable[tuple[Any, ...]]]:
    """Its first observation and mask. Then each action, with the arguments of `Agent.observe`."""
    fields = {name: _field(episode, name) for name in FIELDS}
    if lacking := [name for name in FIELDS if fields[name] is None]:
        raise UserError(f"It has no {lacking[0]}. An episode needs: {', '.join(FIELDS)}.")
    observations, actions, *outcomes = fields.values()
    observations = _by_step(observations, encoder.description["observations"])
    if encoder.actions.space["kind"] == "parts":
        actions = _by_step(actions, encoder.actions.space)
    steps = len(actions)
    if not steps or [len(observations) - 1, *map(len, outcomes)] != [steps] * 4:
        counts = ", ".join(
            f"{len(each)} {name}"
            for name, each in zip(FIELDS, [observations, actions, *outcomes], strict=True)
        )
        raise UserError(
            f"It has {counts}. Give one more observation than the rest, and a step or more."
        )
    legal = _masks(_field(episode, "infos"), encoder) if reads_masks else None
    if legal is None:
        legal = [None] * (steps + 1)
    if len(legal) != steps + 1:
        raise UserError(f"It has {len(legal)} masks. Give one for each of its observations.")
    rewards, *ends = outcomes
    later = zip(actions, rewards, observations[1:], *ends, legal[1:], strict=True)
    return (observations[0], legal[0]), later


def _is_minaris(episode: Any) -> bool:
    return type(episode).__module__.startswith("minari")


def _require_true_pictures(dataset: Any, encoder: Encoder) -> None:
    parts = [part for part, _ in leaves(encoder.description["observations"])]
    has_picture = any(each.get("is_bytes") and min(each["bounds"].shape[:2]) > 31 for each in parts)
    if has_picture and getattr(getattr(dataset, "storage", None), "jpeg_encoding", True):
        raise UserError(
            "By default Minari stores pictures as JPEG, which changes their values and ruins a "
            "grid of codes. Record with jpeg_encoding=False, and pass the dataset itself. If the "
            "change does not matter, pass each episode as a dict."
        )


def _masks(infos: Any, encoder: Encoder) -> Any:
    """By step, from a list of infos, or from one that holds them all."""
    if isinstance(infos, list | tuple):
        by_step = [info.get(masks.KEY) for info in infos]
        return by_step if any(mask is not None for mask in by_step) else None
    given = (infos or {}).get(masks.KEY)
    if isinstance(given, Mapping):  # One array for each part,
        parts = {key: part for key, part in given.items() if part is not None}
        return [dict(zip(parts, step, strict=True)) for step in zip(*parts.values(), strict=True)]
    if isinstance(given, tuple) and not is_one_choice(encoder.actions.space):  # or each choice.
        return list(zip(*given, strict=True))
    return given


def _field(episode: Any, name: str) -> Any:
    return episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None)


def _by_step(observations: Any, space: dict[str, Any]) -> Any:
    """Minari keeps a Dict's or a Tuple's values by part, and not by step."""
    if space["kind"] != "parts" and isinstance(observations, Mapping):
        raise UserError(
            f"Its observations have the parts {', '.join(map(str, observations))}, but this agent "
            "takes one array. Give it what training gave it, such as MiniGrid's image."
        )
    if space["kind"] != "parts" or not isinstance(observations, Mapping | tuple):
        return observations
    parts = {key: _by_step(observations[key], part) for key, part in space["parts"].items()}
    return [dict(zip(parts, step, strict=True)) for step in zip(*parts.values(), strict=True)]

"""Starting from an agent's weights and scales: by `init_from`, or with one more action."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rl_dropout.agent.action_spaces import describe_actions
from rl_dropout.agent.building import Parts, saved_parts, task_model_of
from rl_dropout.agent.controller import Controller
from rl_dropout.agent.dqn import Dqn
from rl_dropout.agent.encoding import Encoder, require_same_spaces
from rl_dropout.config.identity import METHOD, differences
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.user_code import loaded
from rl_dropout.errors import UserError
from rl_dropout.learning.build import make_model
from rl_dropout.learning.q_function import QFunction
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import agent_file
from rl_dropout.tables.cells import MAX_CATEGORIES, tidy

# These change what the weights mean, even where their shapes stay the same.
_MEANING = {"memory", "memory_action_scale", "scale_observations", "scale_from", "scale_rewards"}
_MEANING |= {"layer_norm", "preprocess", "history", "action_bins"}
_SHAPE = {"policy", "q_model", "network", "hidden", "members", "noise", "explorer"}


def warm_start(q: QFunction, encoder: Encoder, config: Config) -> str:
    """Returns the digest of what it took. None of the source's code is run."""
    path = agent_file(config.init_from)
    saved = checkpoint.read(path)
    with checkpoint.interpreting(path):
        if "weights" not in saved:
            raise UserError(f"{path} is of a fixed run, so there is nothing to start from.")
        if encoder.schema and "table" in saved["spaces"]:
            require_same_spaces(path, saved["spaces"], encoder.description, ["observations"])
            saved["weights"] = _for_actions(saved, encoder.schema.actions, q, config)
        else:
            require_same_spaces(path, saved["spaces"], encoder.description)
        encoder.carry(saved)
        state, changes = (
            q.learner.state_dict(),
            differences(Config().replace(**saved["config"]), config),
        )
        weights = state["weights"]
        fitting = {
            name: value
            for name, value in saved["weights"].items()
            if name in weights and value.shape == weights[name].shape
        }
        # Only a frozen prior may be new.
        fits = all(name in fitting for name in weights if not name.startswith("prior"))
        blamed = sorted(changes.keys() & (_MEANING if fits else _MEANING | _SHAPE))
        if blamed or not fits:
            listed = "".join(
                f" It has {n} = {changes[n][0]!r}, not {changes[n][1]!r}." for n in blamed
            )
            raise UserError(f"The network of {path} does not fit this run's.{listed}")
        q.learner.load_state_dict(
            state | {"weights": weights | fitting, "target": weights | fitting}
        )
        q.scales.load_state_dict(saved["scales"])
    content = b"".join(np.asarray(value).tobytes() for value in fitting.values())
    return f"{METHOD}:{hashlib.sha256(content).hexdigest()[:8]}"


def with_action(
    name: str, saved: dict[str, Any], before: Controller, config: Config, seed: int
) -> Parts:
    """A table's agent with one more action. `saved` is its acting state."""
    table = saved["spaces"].get("table")
    if saved["spaces"].get("is_wrapped") or not (table and isinstance(before, Dqn)):
        raise UserError("Only an agent of a table that can learn takes a new action.")
    if not (isinstance(name, str | int) and (name := tidy(name))) or name in table["actions"]:
        raise UserError(f"{name!r} is no name, or is an action already.")
    if len(actions := [*table["actions"], name]) > MAX_CATEGORIES:
        raise UserError(f"An agent of a table has at most {MAX_CATEGORIES} actions.")
    saved.pop("members", None)
    saved["weights"] = _for_actions(saved, actions, before.q, config)
    saved["spaces"] = saved["spaces"] | {
        "actions": describe_actions(Discrete(len(actions))),
        "table": table | {"actions": actions},
    }
    encoder, after = saved_parts(saved, config, CODE_SETTINGS, seed)
    assert isinstance(after, Dqn)
    after.trainer.take_over(before.trainer)
    return encoder, after


def _for_actions(saved: dict[str, Any], actions: list[str], like: QFunction, config: Config) -> Any:
    """A table's saved weights, by its actions' names.

    A new action has the prior of a linear model. To a network it is like the average action.
    """
    known, weights = saved["spaces"]["table"]["actions"], dict(saved["weights"])
    if known == actions:
        return weights
    kind, spec = loaded("q_model", task_model_of(config)), like.learner.model.spec
    # Whatever the model, an axis is that of the actions if it grows with them.
    fresh, wider = (
        make_model(kind, dataclasses.replace(spec, n_actions=len(actions) + more)).state_dict()
        for more in (0, 1)
    )
    kept = [at for at, name in enumerate(actions) if name in known]
    sources = [known.index(actions[at]) for at in kept]
    for name in fresh.keys() & weights.keys():
        for axis in np.flatnonzero(np.not_equal(fresh[name].shape, wider[name].shape)).tolist():
            new = fresh[name].movedim(axis, -1).unflatten(-1, (-1, len(actions))).clone()
            old = weights[name].movedim(axis, -1).unflatten(-1, (-1, len(known)))
            if new.shape[:-1] == old.shape[:-1]:  # Or it is of another size, and will not fit.
                if not name.startswith("posterior"):
                    new[:] = old.mean(dim=-1, keepdim=True)
                new[..., kept] = old[..., sources]
                weights[name] = new.flatten(-2).movedim(-1, axis).contiguous()
    return weights

"""`init_from`: starting from a saved agent's weights and scales. None of its code is run."""

import hashlib
from typing import Any

import numpy as np

from rl_dropout.agent.encoding import Description
from rl_dropout.config.identity import METHOD, differences
from rl_dropout.config.tree import Config
from rl_dropout.errors import UserError
from rl_dropout.learning.q_function import QFunction
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import agent_file

# These change what the weights mean, even where their shapes stay the same.
_MEANING = {"memory", "memory_action_scale", "scale_observations", "scale_from", "scale_rewards"}
_MEANING |= {"layer_norm", "preprocess", "history"}
_SHAPE = {"policy", "q_model", "network", "hidden", "members", "noise", "explorer"}


def warm_start(q: QFunction, config: Config, spaces: Description) -> str:
    """Returns the digest of what it took."""
    path = agent_file(config.init_from)
    saved = checkpoint.read(path)
    with checkpoint.interpreting(path):
        for part in ("observations", "actions"):
            theirs, ours = _outline(saved["spaces"][part]), _outline(spaces[part])
            if theirs != ours:
                raise UserError(f"{path} was trained on the {part} {theirs}, and these are {ours}.")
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


def _outline(space: Description) -> Any:
    """Without bounds, which may change with an environment's arguments."""
    if space["kind"] == "parts":
        return {key: _outline(part) for key, part in space["parts"].items()}
    if space["kind"] == "discrete":
        return f"Discrete of {space['sizes']} from {space['starts']}"
    return f"{'Image' if space['is_image'] else 'Box'} of {space['bounds'].shape}"

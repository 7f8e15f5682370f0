"""Bringing what an earlier release saved up to the present format, on reading.

A new setting goes in `_ADDED_SETTINGS`. A new format adds its steps to `_STEPS`.
"""

import itertools
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.config.files import ConfigFile, complete_layers, read_config_file
from rl_dropout.config.identity import ENV_DATA
from rl_dropout.config.layers import Table
from rl_dropout.config.tree import CODE_SETTINGS, SETTINGS, Config, flatten
from rl_dropout.config.user_code import recorded
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike

FORMAT = 3
_UNRECORDED = "unrecorded"  # In format 2, the start of a digest that format 1 did not keep.

# Each setting that an earlier format lacks, with the value that gives the behaviour of then.
_ADDED_SETTINGS: Table = {
    "policy_kwargs": {},
    "bonus": "none",
    "bonus_scale": 0.1,
    "bonus_kwargs": {},
    "action_masks": False,
    "acting_members": 1,
    "redraw_in_loops": False,
    "train_all_members": False,
    "layer_norm": False,
    "noisy_per_row": True,
    "scale_from": "bounds",
    "preprocess": False,
    "n_step": 1,
    "scale_rewards": False,
    "evaluation_share": 0.0,
    "evaluation_env_kwargs": {},
    "init_from": "",
    "history": 1,
    "explorer": False,
    "average_weights": False,
    "pictures": "format-2",
}


def upgraded(kind: str, content: Table, path: Path) -> Table:
    """The content of a "checkpoint", a "run" file or a "study" file, in the present format."""
    found: Any = content.get("format")
    if found not in range(1, FORMAT + 1):
        raise UserError(
            f"{path} has format {found!r}, and this version reads up to format {FORMAT}. "
            "Upgrade to a newer rl-dropout."
        )
    for steps in _STEPS[found - 1 :]:
        content = steps[kind](content)
    return content


def read_config(source: PathLike | Config | None) -> ConfigFile:
    if source is None:
        return ConfigFile()
    if isinstance(source, Config):
        return ConfigFile(layers=complete_layers("the Config object", source.flat()))
    return read_config_file(source, _completed)


def _completed(settings: Table) -> Table:
    """A file that lists every setting of a release is a run's own, and must repeat that run."""
    is_a_runs = settings.keys() >= SETTINGS.keys() - _ADDED_SETTINGS.keys()
    return _settings(settings) if is_a_runs else settings


def _settings(saved: Mapping[str, Any]) -> Table:
    settings = flatten(_without_digests(saved))
    is_format_1 = not settings.keys() & _ADDED_SETTINGS.keys()
    if is_format_1 and _is_ensemble(settings) and settings.get("backend") == "auto":
        settings["backend"] = "torch"  # It had no other, and the compiled one rounds differently.
    if "history" not in settings and settings.get("bonus") == "rnd":  # Its bonus never faded.
        settings["bonus_kwargs"] = {"memory": 100}
    return _ADDED_SETTINGS | settings


def _without_digests(value: Any) -> Any:
    """Format 1 wrote a Python object as <python NAME #DIGEST>."""
    if isinstance(value, dict):
        return {key: _without_digests(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_digests, value))
    return re.sub(r"^(<python .*) #\w{8}>$", r"\1>", value) if isinstance(value, str) else value


def _checkpoint_to_2(content: Table) -> Table:
    content["config"] = _settings(content["config"])
    content["scales"] = {}
    if content["q_model"] == "ensemble":
        content["config"]["backend"] = "torch"
    if training := content.get("training"):
        agent = training["agent"]
        agent |= {"bonus": None, "bonus_total": 0.0, "scales": {}, "seen_while_held": []}
        agent["replay"] = _replay_to_2(agent["replay"])
        tracker, world = training["tracker"], training["world"]
        tracker["bad_episodes"] = tracker.pop("missed_prizes")
        tracker["counters"] = {name: tracker.pop(name) for name in ("red_eaten", "yellow_eaten")}
        tracker["returns"] = [(step, value, None) for step, value in tracker["returns"]]
        tracker |= {"has_cost": min(tracker["rewards"], default=0) < 0, "said_success": None}
        tracker |= {"knows_success": False, "reports_returns": False}
        training["coverage"] = None
        training["recorder"] = {"logged_updates": training.pop("logged_updates")}
        training["evaluator"] = {"evaluations": training.pop("evaluations")}
        if world:
            world["generators_before_episode"] = None
        if world and "arena" in world:
            world["snapshot"] = world.pop("arena")
    return content


def _replay_to_2(replay: Table) -> Table:
    before, actions, rewards, after, terminated = replay["columns"]
    rows = np.arange(len(actions))
    table = np.column_stack([np.ones_like(rows), terminated, rows, actions, len(rows) + rows])
    frames = np.concatenate([before, after])
    return {
        "added": replay["added"],
        "table": table,
        "returns": rewards,
        "growing": np.array([-1]),
        "latest": -1,
        "frames": frames.reshape(len(frames), math.prod(frames.shape[1:])),
        "legal": np.empty(0, bool),
        "bonus_weights": np.empty(0),
    }


def _run_to_2(content: Table) -> Table:
    """Format 1 had no run.json, so `content` holds the run's raw settings and its saved world."""
    settings, code, cautions = content["settings"], {ENV_DATA: _UNRECORDED}, []
    for name in CODE_SETTINGS:
        value = str(settings.get(name, ""))
        if name == "env" or ":" in value or value.startswith("<python"):
            code[name] = "-".join([_UNRECORDED, *re.findall(r" #(\w{8})>", value)])
    if snapshot := content["world"].get("snapshot"):
        code[ENV_DATA] = snapshot["map"]
    if _is_ensemble(settings) and settings["max_grad_norm"]:
        cautions.append("It began under a release that clipped all members' gradients together.")
    return {"code": code, "cautions": cautions}


def _is_ensemble(settings: Table) -> bool:
    is_bootstrap = settings["q_model"] == "auto" and settings["policy"] == "bootstrap"
    return bool(is_bootstrap or settings["q_model"] == "ensemble")


def _study_to_2(content: Table) -> Table:
    for name, old in content["arms"].items():
        settings = recorded(_settings({key: old.pop(key) for key in SETTINGS.keys() & old.keys()}))
        sweep = _without_digests(old.pop("sweep"))
        combinations = itertools.product(*sweep.values()) if sweep else ()
        code = dict.fromkeys((*CODE_SETTINGS, ENV_DATA), _UNRECORDED)
        placement = {"backend": "torch"} if _is_ensemble(settings) else {}
        if "the map's digest" in old and not sweep:
            code[ENV_DATA] = old["the map's digest"]
        old.pop("the map's digest", None)
        content["arms"][name] = {
            "folder": old.pop("folder"),
            "settings": settings,
            "sweep": sweep,
            "candidates": [dict(zip(sweep, values, strict=True)) for values in combinations],
            "tuning": old,
            "code": code,
            "asked": [],
            "config": None,
            "placement": placement,
        }
    return content


def _checkpoint_to_3(content: Table) -> Table:
    content["config"] = _settings(content["config"])
    content["since_reward"] = {}  # Nothing of then goes by it.
    if training := content.get("training"):
        agent, world = training["agent"], training["world"] or {}
        inputs, pending = world.pop("observation", None), agent.pop("unobserved_action")
        if inputs is None:
            agent["position"] = {}
        elif pending is None:
            agent["position"] = {"phase": "choosing", "inputs": inputs}
        else:
            agent["position"] = {"phase": "waiting", "inputs": inputs, "action": pending}
        training["tracker"]["regret"] = math.nan  # Any that there was is unknown.
        burn_in = flatten(content["config"])["burn_in"]
        agent |= {"burn_in": burn_in, "greedy": None, "began_trained": False}
        agent |= {"since_reward": {}, "average": {}}
    return content


def _digests_to_3(code: Table) -> Table:
    """Those of earlier formats were taken in other ways, and some were not taken at all."""
    digests = dict.fromkeys((*CODE_SETTINGS, ENV_DATA), "format-2:")
    for name, digest in code.items():
        method = "format-1" if digest.startswith(_UNRECORDED) else "format-2"
        digests[name] = f"{method}:{digest.removeprefix(_UNRECORDED)}"
    return digests


def _run_to_3(content: Table) -> Table:
    return content | {"code": _digests_to_3(content["code"]), "modules": {}}


def _study_to_3(content: Table) -> Table:
    for arm in content["arms"].values():
        arm |= {"code": _digests_to_3(arm["code"]), "has_old_looks": True}
        arm["settings"] = _settings(arm["settings"])
    return content


_STEPS: list[dict[str, Callable[[Table], Table]]] = [
    {"checkpoint": _checkpoint_to_2, "run": _run_to_2, "study": _study_to_2},
    {"checkpoint": _checkpoint_to_3, "run": _run_to_3, "study": _study_to_3},
]

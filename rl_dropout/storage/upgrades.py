"""Bringing what an earlier release saved up to the present format, on reading.

A new setting goes in `_ADDED_SETTINGS`. A new format adds its steps to `_STEPS`.
"""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.config.files import ConfigFile, complete_layers, read_config_file
from rl_dropout.config.identity import ENV_DATA, LEARNER
from rl_dropout.config.layers import Table
from rl_dropout.config.tree import CODE_SETTINGS, SETTINGS, Config, flatten
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike
from rl_dropout.kernels.graph import keys_of
from rl_dropout.tables.learned_rows import LearnedRows, codes_of

FORMAT = 5

# Each setting that an earlier format lacks, with the value that its runs had in effect.
_ADDED_SETTINGS: Table = {"action_masks": False, "preprocess": False, "plan": False} | {
    name: Config().flat()[name]
    for name in (
        *("policy_kwargs", "bonus", "bonus_scale", "bonus_kwargs", "acting_members", "n_step"),
        *("redraw_in_loops", "train_all_members", "layer_norm", "noisy_per_row", "scale_from"),
        *("scale_rewards", "evaluation_share", "evaluation_env_kwargs", "init_from", "history"),
        *("explorer", "average_weights", "pictures", "fixed", "track"),
        *("explorer_kwargs", "action_bins", "learner", "learner_kwargs", "block_steps"),
    )
}


def upgraded(kind: str, content: Table, path: Path) -> Table:
    """The content of a "checkpoint", a "run" file or a "study" file, in the present format."""
    found: Any = content.get("format")
    if found not in range(1, FORMAT + 1):
        raise UserError(
            f"{path} has format {found!r}, and this version reads up to format {FORMAT}. "
            "Upgrade to a newer rl-dropout."
        )
    for step in _STEPS[kind][found - 1 :]:
        content = step(content)
    return content


def upgraded_summary(summary: Table, learns_from: int) -> Table:
    """It has no number of its own. Only that of format 1 lacks the coverage."""
    if "coverage" in summary or "steps" not in summary:
        return summary
    episode_length = summary["steps"] / max(summary.get("episodes", 0), 1)
    if (summary.get("episodes_to_solve") or math.inf) * episode_length <= learns_from:
        summary = summary | {"episodes_to_solve": math.nan}  # It let luck solve a size.
    return summary | {"success_is_unknown": True}


def read_config(source: PathLike | Config | None) -> ConfigFile:
    if source is None:
        return ConfigFile()
    if isinstance(source, Config):
        return ConfigFile(layers=complete_layers("the Config object", source.flat()))
    return read_config_file(source, _completed)


def _completed(settings: Table) -> Table:
    """A file that lists every setting of a release is a run's own, and takes no other default."""
    is_a_runs = settings.keys() >= SETTINGS.keys() - _ADDED_SETTINGS.keys()
    if not is_a_runs:
        return settings
    return _renamed(_settings(settings))


def _renamed(settings: Table) -> Table:
    """Up to format 4, these two names stood for an explorer that coin flips drove."""
    q_model = {"deep-thompson": "auto", "bootstrap": "ensemble"}.get(str(settings["policy"]))
    if not (q_model and settings.get("explorer") and settings["bonus"] == "none"):
        return settings
    chosen = settings["q_model"]
    return settings | {"policy": "coin-flips", "q_model": q_model if chosen == "auto" else chosen}


def _settings(saved: Mapping[str, Any]) -> Table:
    settings = _ADDED_SETTINGS | flatten(_without_digests(saved))
    return settings | {"pictures": "auto"} if settings["pictures"] == "format-2" else settings


def _without_digests(value: Any) -> Any:
    """Format 1 wrote a Python object as <python NAME #DIGEST>."""
    if isinstance(value, dict):
        return {key: _without_digests(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_digests, value))
    return re.sub(r"^(<python .*) #\w{8}>$", r"\1>", value) if isinstance(value, str) else value


def _checkpoint_to_2(content: Table) -> Table:
    content["scales"] = {}
    if training := content.get("training"):
        agent = training["agent"]
        agent |= {"bonus": None, "scales": {}, "seen_while_held": []}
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
    settings, snapshot = content["settings"], content["world"].get("snapshot")
    code = {ENV_DATA: snapshot["map"] if snapshot else "unrecorded"}
    for name in CODE_SETTINGS:
        value = str(settings.get(name, ""))
        if name == "env" or ":" in value or value.startswith("<python"):
            code[name] = "-".join(["unrecorded", *re.findall(r" #(\w{8})>", value)])
    return content | {"code": code, "cautions": []}


def _checkpoint_to_3(content: Table) -> Table:
    content["config"] = flatten(content["config"]) | {"pictures": "format-2"}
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
        burn_in = content["config"]["burn_in"]
        agent |= {"burn_in": burn_in, "greedy": None, "began_trained": False}
        agent |= {"since_reward": {}, "average": {}}
    return content


def _run_to_3(content: Table) -> Table:
    """Its digests were taken in other ways, so they compare only with those of their own format."""
    code = dict.fromkeys((*CODE_SETTINGS, ENV_DATA), "format-2:")
    for name, digest in content["code"].items():
        method = "format-1" if digest.startswith("unrecorded") else "format-2"
        code[name] = f"{method}:{digest.removeprefix('unrecorded')}"
    return content | {"code": code, "modules": {}}


def _checkpoint_to_4(content: Table) -> Table:
    is_of_format_2 = flatten(content["config"])["pictures"] == "format-2"
    settings = content["config"] = _settings(content["config"])
    if settings["backend"] == "compiled":  # Not every pool is compiled now.
        settings["backend"] = "auto"
    space, training = content["spaces"]["observations"], content.get("training", {})
    _boxes_to_4(space, has_flat_parts=is_of_format_2 and settings["history"] == 1)
    if is_of_format_2 and space.get("is_image"):
        *_, first, _, last = shape = (1, *space["bounds"].shape)
        is_last = last in (1, 3) or last <= first
        settings["pictures"] = "channels-last" if is_last else "channels-first"
        settings["preprocess"] &= shape[1:] != (210, 160, 3)  # Atari's whole screen, in colour.
        if training and settings["bonus"] == "rnd":  # Its inputs were the whole picture.
            training["agent"]["bonus"] = None
    content["scales"]["widening"] = 0
    if training:
        training["agent"]["scales"]["widening"] = 0
        logged = training.pop("recorder", {"logged_updates": 0})
        unlogged = training["agent"]["learner"]["updates"] - logged["logged_updates"]
        total = training["agent"].get("bonus_total")
        tallies = [{"bonus": (total, unlogged)} if total else {}, {}, {}, {}]
        training["agent"] |= logged | {"tallies": tallies, "graph": (), "explorer": None}
        if settings["bonus"] == "count":  # It counted observations, and not actions.
            training["agent"]["bonus"] = None
        for runner in filter(None, [training["agent"], training["agent"]["greedy"]]):
            runner["was_asked"] = True
    if "tracker" in training:
        training["recorder"] = {"actions": [], "lengths": []}
        training["tracker"] |= {"totals": {}, "episode_totals": {}, "unusable": {}, "rows": []}
    if training.get("coverage"):
        phase = training["agent"]["position"].get("phase", "starting")
        training["coverage"] |= {"starts": 0, "new_starts": 0}
        training["coverage"]["is_starting"] = phase in ("starting", "ended") or not content["step"]
    return content | {"normalisation": None}


def _boxes_to_4(space: Table, has_flat_parts: bool) -> None:
    if space["kind"] == "box":
        space |= {"is_bytes": space["is_image"], "is_wide": space.get("is_wide", False)}
    for part in space.get("parts", {}).values():
        _boxes_to_4(part, has_flat_parts)
        if has_flat_parts:
            part["is_image"] = False


def _run_to_4(content: Table) -> Table:
    code = content["code"] | {LEARNER: f"revision:{content['format']}"}
    return content | {"code": code, "sources": content["modules"]}


def _study_to_4(content: Table) -> Table:
    """An arm of an earlier revision takes no more runs, so only its folder is ever read."""
    for arm in content["arms"].values():
        arm["code"] = {LEARNER: f"revision:{content['format']}"}
    return content


def _checkpoint_to_5(content: Table) -> Table:
    content["config"] = _renamed(_settings(content["config"]))
    holders = [content, content.get("fixed_agent") or {}]
    for holder in filter(None, holders):
        holder["config"] = _with_old_grid(flatten(holder["config"]), holder["spaces"]["actions"])
    if training := content.get("training"):
        holders.append(training["agent"])
        graph, training["agent"]["cells"] = training["agent"].pop("graph", None), None
        if content["config"]["bonus"] == "count":  # It counts again, from the replay.
            training["agent"]["bonus"] = None
        if training.get("coverage"):
            training["coverage"]["seen"] = {}
        if "tracker" in training:
            training["tracker"]["sources"] = np.empty(0)
        if "table" in content["spaces"] and "replay" in training["agent"]:
            content["learned_rows"] = _rows_in_replay(content)
        if explorer := training["agent"].get("explorer"):
            training["agent"]["explorer"] = _explorer_to_5(explorer, *graph)
    for holder in holders:
        if "scales" in holder:
            holder["scales"] |= {"returns": (0.0, 0.0, 0.0), "least_unit": 0.0}
    return content


def _rows_in_replay(content: Table) -> LearnedRows:
    replay, settings = content["training"]["agent"]["replay"], content["config"]
    if settings["memory"] or settings["history"] > 1 or not replay["added"]:
        return LearnedRows()
    frames, actions = replay["table"][:, 2:4].T
    codes = codes_of(content["spaces"]["table"]["actions"])[actions]
    are_all = replay["added"] == len(frames) and not settings["init_from"]
    return LearnedRows(keys_of(replay["frames"][frames]), codes, replay["returns"], are_all)


def _with_old_grid(settings: Table, actions: Table) -> Table:
    """A Box of whole numbers had 5 levels if it was the only dimension, and otherwise 3."""

    def boxes(space: Table) -> list[Table]:
        parts = [box for part in space.get("parts", {}).values() for box in boxes(part)]
        return [space] if space["kind"] == "box" else parts

    is_whole = [np.dtype(box["dtype"]).kind != "f" for box in boxes(actions) for _ in box["low"]]
    if settings.get("action_bins") or not any(is_whole):
        return settings
    return settings | {"action_bins": [5 if len(is_whole) == 1 else 3]}


def _explorer_to_5(explorer: Table, graph: Table, rewards_ahead: Table) -> Table:
    """The graph was the learner's. Which of its earlier steps the graph chose is not known."""
    batches, level, *novelty = explorer["levels"]
    return {
        "graph": graph | {"rows": graph["rows"][:-2]},
        "by_graph": {
            "plan": explorer["plan"],
            "novelty": list(map(np.nan_to_num, explorer["novelty"])),
        },
        "by_network": {"learner": explorer["network"], "level": (batches, level)},
        "rewards_ahead": rewards_ahead,
        "loops": explorer["tries_in_rollout"],
        "novelty": novelty,
        "steps": (0, 0),
        "rewards": np.empty(0),
        "finds": {},
        **{name: explorer[name] for name in ("rollouts", "rng", "unrated")},
    }


def _study_to_5(content: Table) -> Table:
    for arm in content["arms"].values():
        if "settings" in arm:
            arm["settings"] = _renamed(arm["settings"])
    return content


_STEPS: dict[str, list[Callable[[Table], Table]]] = {
    "checkpoint": [_checkpoint_to_2, _checkpoint_to_3, _checkpoint_to_4, _checkpoint_to_5],
    "run": [_run_to_2, _run_to_3, _run_to_4, dict],
    "study": [dict, dict, _study_to_4, _study_to_5],
}

"""Scores from folders of other libraries' logs: `monitor.csv`, and TensorBoard's event files."""

import io
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rl_dropout.comparison.scores.curve import Curve
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.comparison.stored_runs import gather
from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import decoded
from rl_dropout.storage.stored_run import run_folders

MONITOR, EVENTS = "*monitor.csv", "*tfevents*"
TAGS = ("charts/episodic_return", "rollout/ep_rew_mean")  # CleanRL's, and Stable-Baselines3's.
_OF_CLEANRL = re.compile(r"(?P<task>.+?)__(?P<policy>.+)__(?P<seed>\d+)__\d+")
# As in ppo_1 or ppo-seed1, but not td3.
_SEED_IN_NAME = re.compile(r"(^|[-_ ]|[-_ ]?(seed|run)[-_ =]?)\d+$", re.IGNORECASE)
_OF_EVALUATION = re.compile(r"eval\w*|test")


def read_logs(sources: Sequence[Path], tag: str = "") -> tuple[list[Curve], list[str]]:
    """A run is a folder that holds logs. With notes on how they were read."""
    ours = [source for source in sources if not tag and run_folders(source)]
    found, notes = _of_our_runs(ours) if ours else ([], [])
    theirs = [source for source in sources if source not in ours]
    named = list(dict.fromkeys(source.resolve() for source in sources))
    for source in theirs:
        found += _of_their_runs(source, named, tag, notes)
    curves: dict[tuple[str, ...], Curve] = {}
    for curve in found:
        if (key := (curve.task, curve.policy, curve.seed)) in curves:
            notes.append(f"{curve.policy} has seed {curve.seed} twice, and the longer counts.")
        curves[key] = max(curve, curves.get(key, curve), key=lambda each: len(each.scores))
    tasks = {curve.task for curve in found} - {""}
    if len(tasks) > 1 and not all(curve.task for curve in found):
        raise UserError(f"These logs are of {', '.join(sorted(tasks))}, and some do not say which.")
    known = tasks.pop() if tasks else ""
    with_tasks = [each._replace(task=each.task or known) for each in curves.values()]
    return with_tasks, list(dict.fromkeys(notes))


def _of_our_runs(sources: Sequence[Path]) -> tuple[list[Curve], list[str]]:
    curves, (arms, notes) = [], gather(sources)
    for arm, runs in arms.items():
        for run in runs:
            if not len(steps := run.episodes["step"]):
                raise UserError(f"{run.folder} has no episodes to set beside another library's.")
            names = name_of(run.config.env), arm, str(run.config.seed)
            curves.append(Curve(*names, run.episodes["return"], steps))
    return curves, notes


def _of_their_runs(source: Path, named: list[Path], tag: str, notes: list[str]) -> list[Curve]:
    is_monitored = not tag and any(source.rglob(MONITOR))
    folders = sorted({file.parent for file in source.rglob(MONITOR if is_monitored else EVENTS)})
    curves = []
    for folder in folders:
        is_inside_a_run = any(parent in folders and parent != source for parent in folder.parents)
        if is_inside_a_run or any(map(_OF_EVALUATION.fullmatch, folder.relative_to(source).parts)):
            notes.append(f"{folder} is left out, as it looks like an evaluation or part of a run.")
            continue
        read = _monitored(folder, notes) if is_monitored else _events(folder, tag, notes)
        task, scores, steps = read
        if not (len(scores) and np.isfinite([scores, steps]).all()):
            raise UserError(f"{folder} has no scores, or one that is no number.")
        cleanrl = _OF_CLEANRL.fullmatch(folder.resolve().name)
        task, seed = (cleanrl["task"], cleanrl["seed"]) if cleanrl else (task, str(folder))
        policy = _policy_of(folder.resolve(), source.resolve(), named)
        curves.append(Curve(task, policy, seed, scores, steps))
    if not curves:
        raise UserError(
            f"There is no run in {source}: none of ours, no monitor.csv and no TensorBoard events. "
            "To compare policies by name, use --policies."
        )
    return curves


def _policy_of(folder: Path, source: Path, named: list[Path]) -> str:
    """The folder that was named, if several were. Otherwise the first beneath it, less any seed."""
    shared, cleanrl = Path(os.path.commonpath(named)), _OF_CLEANRL.fullmatch(folder.name)
    if named[1:] and folder != source:
        name = source.relative_to(shared).as_posix() if source != shared else source.name
        return f"{name}/{cleanrl['policy']}" if cleanrl and cleanrl["policy"] != name else name
    if cleanrl:
        return cleanrl["policy"]
    first, *deeper = folder.relative_to(shared).parts or [folder.name]
    without_seed = _SEED_IN_NAME.sub("", first)
    # Above its own seeds, a folder's number is a setting, as in batch-32/0.
    return first if deeper and without_seed else without_seed or shared.name


def _monitored(folder: Path, notes: list[str]) -> tuple[str, Doubles, Doubles]:
    """As Stable-Baselines3 does, it takes a folder's several files for one run's environments."""
    parts, task = [], ""
    for file in (files := sorted(folder.glob(MONITOR))):
        try:
            first_line, _, table = decoded(file.read_bytes()).partition("\n")
            header = json.loads(first_line.removeprefix("#"))
            episodes = pd.read_csv(io.StringIO(table))[["r", "l", "t"]].astype(float)
            parts.append(episodes.assign(t=episodes["t"] + header["t_start"]))
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise UserError(
                f"Cannot read {file} as Stable-Baselines3 writes it: {error}."
            ) from error
        task = header.get("env_id") or ""
    if files[1:]:
        notes.append("The monitor files in one folder are one run. Give each seed its own folder.")
    episodes = pd.concat(parts).dropna(subset="t").sort_values("t", kind="stable")
    return task.removeprefix("None"), episodes["r"].to_numpy(), episodes["l"].cumsum().to_numpy()


def _events(folder: Path, tag: str, notes: list[str]) -> tuple[str, Doubles, Doubles]:
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(folder), size_guidance={"tensors": 0}).Reload()
    has_scalars = "scalars" in events.ActivePlugins()
    known = sorted(events.PluginTagToContent("scalars")) if has_scalars else []
    chosen = next((each for each in ([tag] if tag else TAGS) if each in known), None)
    if not chosen:
        raise UserError(f"In {folder}: {unknown('--tag', tag or ' or '.join(TAGS), known)}")
    notes.append(f"Scores are read from the tag {chosen}.")
    points = sorted(events.Tensors(chosen), key=lambda point: point.step)
    scores = np.array([make_ndarray(point.tensor_proto).item() for point in points])
    return "", scores, np.array([point.step for point in points], float)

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
from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError, unknown
from rl_dropout.files import decoded
from rl_dropout.storage.stored_run import find_runs, run_folders

MONITOR, EVENTS = "*monitor.csv", "*tfevents*"
TAGS = ("charts/episodic_return", "rollout/ep_rew_mean")  # CleanRL's, and Stable-Baselines3's.
_OF_CLEANRL = re.compile(r"(?P<task>.+?)__(?P<policy>.+)__(?P<seed>\d+)__\d+")
_SEED_IN_NAME = re.compile(
    r"(^|[-_ ]|[-_ ]?(seed|run)[-_ =]?)\d+$", re.IGNORECASE
)  # But not TD3's.


def read_logs(sources: Sequence[Path], tag: str = "") -> tuple[list[Curve], list[str]]:
    """A run is a folder that holds logs. With notes on how they were read."""
    curves, notes, seen = dict[tuple[str, ...], Curve](), list[str](), set[Path]()
    for source in sources:
        for curve in _of_our_runs(source) or _of_their_runs(source, sources, tag, notes, seen):
            key = curve.task, curve.policy, curve.seed
            if key in curves:
                notes.append(f"{curve.policy} has seed {curve.seed} twice, and the longer counts.")
                curve = max(curve, curves[key], key=lambda each: len(each.scores))
            curves[key] = curve
    tasks = {curve.task for curve in curves.values()} - {""}
    if len(tasks) > 1 and not all(curve.task for curve in curves.values()):
        raise UserError(f"These logs are of {', '.join(sorted(tasks))}, and some do not say which.")
    known = tasks.pop() if tasks else ""
    return [each._replace(task=each.task or known) for each in curves.values()], [
        *dict.fromkeys(notes)
    ]


def _of_our_runs(source: Path) -> list[Curve]:
    curves = []
    for run in find_runs(source) if run_folders(source) else ():
        if not len(steps := run.episodes["step"]):
            raise UserError(f"{run.folder} has no episodes to set beside another library's.")
        names = name_of(run.config.env), run.config.name, str(run.config.seed)
        curves.append(Curve(*names, run.episodes["return"], steps))
    return curves


def _of_their_runs(
    source: Path, sources: Sequence[Path], tag: str, notes: list[str], seen: set[Path]
) -> list[Curve]:
    is_monitored = not tag and any(source.rglob(MONITOR))
    folders = sorted({file.parent for file in source.rglob(MONITOR if is_monitored else EVENTS)})
    if not folders:
        raise UserError(
            f"There is no run in {source}: none of ours, no monitor.csv and no TensorBoard events. "
            "To compare policies by name, use --policies."
        )
    curves = []
    for folder in folders:
        is_inside_a_run = not set(folder.parents).isdisjoint(folders) and folder.parent != source
        if is_inside_a_run or (re.search(r"(^|[-_])(eval|test)", folder.name) and folder != source):
            notes.append(f"{folder} is left out, as it looks like an evaluation or part of a run.")
        elif folder.resolve() not in seen:
            seen.add(folder.resolve())
            task, *logged = (
                _monitored(folder, notes) if is_monitored else _events(folder, tag, notes)
            )
            if not (len(logged[0]) and np.isfinite(logged[0]).all()):
                raise UserError(f"{folder} has no scores, or one that is no number.")
            named = _OF_CLEANRL.fullmatch(folder.resolve().name)
            task, seed = (named["task"], named["seed"]) if named else (task, str(folder))
            curves.append(Curve(task, _policy_of(folder, source, sources), seed, *logged))
    return curves


def _policy_of(folder: Path, source: Path, sources: Sequence[Path]) -> str:
    """The folder that was named, if several were. Otherwise the first beneath it, less any seed."""
    folder, source, others = folder.resolve(), source.resolve(), [s.resolve() for s in sources]
    shared = Path(os.path.commonpath(others))
    if len(set(others)) > 1 and folder != source:
        return source.relative_to(shared).as_posix() if source != shared else source.name
    if named := _OF_CLEANRL.fullmatch(folder.name):
        return named["policy"]
    [first, *_] = folder.relative_to(shared).parts or [folder.name]
    return _SEED_IN_NAME.sub("", first) or shared.name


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

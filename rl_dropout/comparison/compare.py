"""`rl_dropout.compare`."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.comparison.cost import Cost, cost_of
from rl_dropout.comparison.existing import compare_existing
from rl_dropout.comparison.metrics import tracked_key
from rl_dropout.comparison.plan import PlannedArm, chosen_arms, plan_arms, with_tracked
from rl_dropout.comparison.preflight import Preflight
from rl_dropout.comparison.recipe import recipe_for_runs
from rl_dropout.comparison.report.publish import Comparison
from rl_dropout.comparison.settings import STUDY_KEYS, study_of
from rl_dropout.comparison.several_tasks import StudyPlan, compare_over_tasks
from rl_dropout.comparison.sizes import climb
from rl_dropout.comparison.tuning import require_bounded
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.comparison.workers.local_pool import LocalPool, gpus_for_workers, workers_that_fit
from rl_dropout.comparison.workers.ray_pool import RayPool
from rl_dropout.config.files import ConfigFile, parse_envs
from rl_dropout.config.layers import Layer, Level, Table
from rl_dropout.config.tree import Config, flatten
from rl_dropout.config.user_code import short_name
from rl_dropout.config.user_modules import fresh_imports
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, expanded
from rl_dropout.resources import cores
from rl_dropout.storage.folder import locked, slug
from rl_dropout.storage.upgrades import read_config

logger = logging.getLogger(__name__)


@fresh_imports()
def compare(
    config: PathLike | Config | None = None,
    *,
    policies: Sequence[Any] | None = None,
    arms: Mapping[str, dict[str, Any]] | None = None,
    fixed: Any = None,
    learners: Sequence[Any] = (),
    envs: Sequence[Any] | Mapping[str, dict[str, Any]] | None = None,
    runs: Sequence[PathLike] | None = None,
    scores: Any = None,
    tag: str = "",
    out: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Train every arm on the same seeds, and report which is better. Call it again to resume.

    Args:
        config: a name from `configs/`, a TOML file or a `Config`.
        policies: an arm for each: a name, `module:Class`, or a `Policy` class or object.
        arms: arms by name, each a dict of the settings that it overrides, with any `sweep`.
        fixed: an arm that learns nothing, or a list of them: a function of the observation, a
            saved agent, one action or "random". The first fixed arm is the baseline.
        learners: an arm for each of another library's learners: `stable_baselines3:PPO`, or a
            function of `(env, seed)` that makes something with `learn` and `predict`.
        envs: several environments to compare over, or by name a dict of settings for each.
        runs: folders of existing runs to compare, in place of training new ones.
        scores: from elsewhere, to judge in place of runs: a file or a DataFrame, or folders of
            Stable-Baselines3's monitor files or of TensorBoard's events.
        tag: the scalar to read from those events.
        out: the study's folder. The default, under `runs/`, is named after the study.
        workers: how many runs go on at once. The default is one for each core.
        ray: the address of a Ray cluster to run on.
        progress: show a progress bar.
        settings: any setting of a run, for all arms, or of the study, such as `seeds=20`.
    """
    file = read_config(config)
    asked = {name: settings.pop(name) for name in STUDY_KEYS & settings.keys()}
    folder = None if out is None else expanded(out)
    if not isinstance(fixed, list | tuple):
        fixed = [] if fixed is None else [fixed]
    if not isinstance(learners, list | tuple):
        learners = [learners]
    if runs is not None or scores is not None:
        trains = policies or arms or fixed or learners or settings or ray or envs
        trains = trains or asked.keys() & {"seeds", "sweep", "tune_learner"}
        if trains or (runs is not None and scores is not None):
            raise UserError("Give existing runs, or scores, or policies and settings for new runs.")
        return compare_existing(runs if scores is None else scores, tag, file.study, asked, folder)
    if tag:
        raise UserError("--tag is for folders of TensorBoard's events. Name them too.")
    if workers is not None and not (isinstance(workers, int | np.integer) and workers >= 1):
        raise UserError(f"workers must be a whole number from 1, not {workers!r}.")

    tasks = plan_study(
        file, policies, arms, fixed, learners, envs, asked, settings, is_local=not ray
    )
    by_task = [name for name in tasks if name]
    if by_task and any(task.study.sizes for task in tasks.values()):
        raise UserError("Give either --envs or --sizes. A size can be an environment of its own.")
    first = next(iter(tasks.values()))
    plans = [plan for task in tasks.values() for plan in task.run_plans()]
    wanted = workers or cores()
    slots = wanted if ray else workers_that_fit(max(plan.replay_bytes for plan in plans), wanted)
    gpus = [] if ray else gpus_for_workers(plans, slots)
    if slots < wanted:
        logger.warning("There is memory for only %d runs at a time, and not %d.", slots, wanted)
    folder = folder or _default_folder(config, first.arms, by_task)
    with (
        contextlib.closing(RayPool(ray, workers) if ray else LocalPool(slots, gpus)) as pool,
        locked(folder),
    ):
        names, looks = [arm.name for arm in first.arms], first.study.looks
        logger.info(
            "Comparing %s: %s seeds each, %d at a time, folder %s",
            *(", ".join(names), " or ".join(map(str, looks)), pool.slots, folder),
        )
        costs = [cost_of(task.arms, task.study, task.time_limit) for task in tasks.values()]
        cost = Cost(*map(sum, zip(*costs, strict=True)))
        is_loose = cost.evaluation and not all(task.time_limit for task in tasks.values())
        hint = " Evaluation takes far fewer unless episodes run on." if is_loose else ""
        logger.info("It takes at most %s.%s", cost, hint)
        for fact in dict.fromkeys(fact for plan in plans for fact in plan.facts if fact):
            logger.info(fact)
        for note in dict.fromkeys(note for task in tasks.values() for note in task.notes):
            logger.warning(note)
        dispatcher = Dispatcher(pool, progress)
        runner = first.runner(dispatcher, file.bundled_name)
        if by_task:
            comparison = compare_over_tasks(tasks, dispatcher, file.bundled_name, folder)
        elif first.study.sizes:
            comparison = climb(runner, first.arms, folder, first.notes)
        else:
            comparison = runner.run(first.arms, folder, first.notes)[1]
        first.recipe.write(folder)
        return comparison


def plan_study(
    file: ConfigFile,
    policies: Sequence[Any] | None,
    arms: Mapping[str, Table] | None,
    fixed: Sequence[Any],
    learners: Sequence[Any],
    envs: Any,
    asked: Table,
    settings: Table,
    is_local: bool,
) -> dict[str, StudyPlan]:
    """By task. A study of one environment has one plan, with no name. Nothing is built yet."""
    flags, plans = flatten(settings), {}
    if "env" in flags and envs is not None:
        raise UserError("Give either --env or --envs.")
    tasks = {} if "env" in flags else file.envs if envs is None else parse_envs(envs, file.envs)
    files = {name: _for_task(file, name, table) for name, table in tasks.items()}
    for task, each in (files or {"": file}).items():
        chosen = chosen_arms(each, policies, arms or {}, fixed, learners, flags)
        planned, notes = plan_arms(each, chosen, flags, with_references=not task)
        names = [arm.name for arm in planned]
        study = study_of(names, each.study, asked, chose_arms=bool(policies or arms))
        require_bounded(planned, study)
        planned = with_tracked(planned, tracked_key(study.metric))
        if "size" in flags.get("env_kwargs", {}):
            study = dataclasses.replace(study, sizes=())
        recipe = recipe_for_runs(file, chosen, planned, tasks, asked, flags)
        plans[task] = StudyPlan(planned, study, Preflight(study, is_local), notes, recipe)
    return plans


def _for_task(file: ConfigFile, name: str, table: Table) -> ConfigFile:
    """The config as one of several environments sees it."""
    study = file.study | {key: table[key] for key in table.keys() & STUDY_KEYS}
    own = flatten({key: value for key, value in table.items() if key not in STUDY_KEYS})
    is_users = not (file.bundled_name and table == file.envs.get(name))
    layer = Layer(Level.ENVIRONMENT, f"the environment {name}", own, is_users, is_shared=True)
    return dataclasses.replace(file, layers=(*file.layers, layer), study=study)


def _default_folder(
    config: PathLike | Config | None, arms: Sequence[PlannedArm], tasks: list[str]
) -> Path:
    """The same for the same command, so that repeating it resumes."""
    is_file = config is not None and not isinstance(config, Config)
    name = Path(str(config)).stem if is_file else "-vs-".join(arm.folder for arm in arms)
    if is_file and tasks:  # Its tasks may be run a few at a time.
        return Path("runs", slug(name))
    where = "-".join(map(short_name, tasks or [arms[0].config.env]))
    return Path("runs", f"{slug(name)}-{slug(where)}")

"""Carrying out a study in its folder: checks, then sweeps, then the runs that are reported."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.plan import FIRST_TUNING_SEED, TUNING_FOLDER, PlannedArm, Study
from rl_dropout.comparison.records import Record
from rl_dropout.comparison.report.markup import Rows
from rl_dropout.comparison.report.publish import REPORT, RESULTS, Comparison, estimate, publish
from rl_dropout.comparison.workers.dispatch import Pool, run_jobs
from rl_dropout.comparison.workers.jobs import Job
from rl_dropout.config.precedence import is_forage
from rl_dropout.config.tree import PLACEMENT, Config
from rl_dropout.config.user_code import recorded
from rl_dropout.envs.deep_sea import DeepSeaEnv
from rl_dropout.envs.forage.maps import load_map
from rl_dropout.errors import UserError
from rl_dropout.files import make_writable_folder, write_text
from rl_dropout.storage.folder import RUN_FILES, STUDY
from rl_dropout.training.assembly import warm_up
from rl_dropout.training.environments import make_env
from rl_dropout.training.observations import Senses, describe
from rl_dropout.training.run import Run

SMALL_NETWORK = 1_000_000  # Parameters. Below this, workers do better on a core each.


def checked(arm: PlannedArm, metric: str, is_local: bool) -> PlannedArm:
    """Build the arm's agent once, so that a mistake is found before any run starts."""
    config = arm.config
    try:
        cloudpickle.dumps(config)
    except Exception as error:
        raise UserError(f"The arm {arm.name!r} cannot be sent to a worker: {error}.") from error
    trial = config if is_local and config.device != "auto" else config.replace(device="cpu")
    try:
        with make_env(trial) as env:
            senses = Senses(describe(env), trial.model)
            run = Run(trial, senses, env)
        if metric == "episodes_to_solve" and not isinstance(env.unwrapped, DeepSeaEnv):
            raise UserError("The metric episodes_to_solve is for Deep Sea. Choose another.")
        if metric == "greedy" and not config.monitoring.evaluation_steps:
            raise UserError("The metric greedy needs evaluation_steps above 0.")
    except UserError as error:
        raise UserError(f"In the arm {arm.name!r}: {error}") from error
    except Exception:  # A fault in the user's code. Its runs will be reported as failed.
        return arm
    if is_local and run.agent.learner.backend == "compiled":
        warm_up(trial, run.agent, senses.problem)  # Compile once here, and not in every worker.
    weights = sum(parameter.numel() for parameter in run.agent.learner.model.parameters())
    is_small = weights < SMALL_NETWORK and len(senses.problem.input_shape) == 1
    return dataclasses.replace(arm, config=trial) if is_small and config.device == "auto" else arm


def claim(out: Path, arms: Sequence[PlannedArm], study: Study) -> None:
    """Record the arms' settings in `out`, and refuse any that differ from those it has."""
    make_writable_folder(out)
    saved: dict[str, Any] = {}
    if (out / STUDY).exists():
        try:
            saved = dict(json.loads((out / STUDY).read_bytes())["arms"])
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{out / STUDY} is damaged. Choose another --out.") from error
    elif taken := [name for name in (*RUN_FILES, REPORT, RESULTS) if os.path.lexists(out / name)]:
        raise UserError(f"{out} holds a {taken[0]} that is not a study's. Choose another --out.")
    if saved and not arms:
        raise UserError(f"{out} holds a study of its own. Choose another --out.")
    for arm in arms:
        settings = {k: v for k, v in arm.config.flat().items() if k not in PLACEMENT}
        settings |= {"sweep": arm.sweep, "folder": arm.folder}
        if is_forage(arm.config.env) and "map" in arm.config.env_kwargs:
            settings["the map's digest"] = load_map(arm.config.env_kwargs["map"]).digest
        if arm.sweep:  # These decide which candidate wins.
            deciding = ("tuning_seeds", "tuning_steps", "metric", "window", "threshold")
            settings |= {name: getattr(study, name) for name in deciding}
        for name, value in recorded(settings).items():
            before = saved.setdefault(arm.name, {}).setdefault(name, value)
            if before != value:
                raise UserError(
                    f"{out} holds a study in which {arm.name!r} has {name} = {before!r}, "
                    f"not {value!r}. Use the same settings, or another --out."
                )
    write_text(out / STUDY, json.dumps({"format": 1, "arms": saved}, indent=2) + "\n")


@dataclasses.dataclass(frozen=True)
class Campaign:
    study: Study
    pool: Pool
    progress: bool

    def conduct(self, arms: Sequence[PlannedArm], out: Path, label: str = "training") -> Comparison:
        claim(out, arms, self.study)
        configs, tuning, notes = self._tune(arms, out / TUNING_FOLDER)
        groups = {arm.name: (configs[arm.name], out / arm.folder) for arm in arms}
        records = self._run(groups, range(self.study.seeds), label)
        return publish(Analysis(records, self.study), out, notes, tuning)

    def _run(
        self, groups: dict[str, tuple[Config, Path]], offsets: range, label: str
    ) -> dict[str, list[Record]]:
        jobs = [  # Seed by seed, so that the arms meet the same load and advance together.
            Job.create(name, config.replace(seed=seed), folder / f"seed-{seed}")
            for offset in offsets
            for name, (config, folder) in groups.items()
            for seed in [config.seed + offset]
        ]
        run_jobs(jobs, self.pool, label, self.progress)
        records: dict[str, list[Record]] = {name: [] for name in groups}
        for job in jobs:
            records[job.arm].append(Record.read(job.config, job.folder))
        return records

    def _tune(
        self, arms: Sequence[PlannedArm], out: Path
    ) -> tuple[dict[str, Config], Rows, list[str]]:
        """Each arm's config after its sweep, the table of all candidates, and cautions."""
        configs = {arm.name: arm.config for arm in arms}
        if not any(arm.sweep for arm in arms):
            return configs, (), []
        trials = {
            arm.name: {f"{arm.folder}/candidate-{n}": c for n, c in enumerate(arm.candidates, 1)}
            for arm in arms
        }
        shorter = {"steps": self.study.tuning_steps} if self.study.tuning_steps else {}
        groups = {
            trial: (configs[name].replace(**shorter | candidate), out / trial)
            for name in trials
            for trial, candidate in trials[name].items()
        }
        offsets = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + self.study.tuning_seeds)
        records = self._run(groups, offsets, "tuning")

        rows, notes = [["Arm", "Candidate", "Deciding metric on the tuning seeds", ""]], []
        for name in filter(trials.get, trials):
            analysis = Analysis({trial: records[trial] for trial in trials[name]}, self.study)
            best = analysis.best_arm()
            configs[name] = configs[name].replace(**trials[name][best])
            for trial, candidate in trials[name].items():
                values = analysis.figures(trial, analysis.metric)
                values = values[values < float("inf")]
                lost = len(offsets) - len(values)
                score = estimate(values) + (f" ({lost} without a result)" if lost else "")
                described = ", ".join(f"{key} = {recorded(candidate[key])}" for key in candidate)
                rows.append([name, described, score, "chosen" * (trial == best)])
                notes += [
                    f"The tuning run {run.folder} {run.failure.status}: {run.failure.cause}"
                    for run in records[trial]
                    if run.failure
                ]
        if len({len(candidates) for candidates in trials.values()}) > 1:
            budgets = ", ".join(f"{name} {max(len(trials[name]), 1)}" for name in trials)
            notes.append(f"The arms had unequal numbers of candidates to tune: {budgets}.")
        return configs, rows, notes

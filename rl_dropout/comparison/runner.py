"""Carrying out a study in its folder: checks, then sweeps, then the runs that are reported."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from rl_dropout.comparison import tuning
from rl_dropout.comparison.analysis import Analysis, require_numbers
from rl_dropout.comparison.continuation import record_of, what_changed
from rl_dropout.comparison.floor import random_play, random_steps, steps_for_more_episodes
from rl_dropout.comparison.learner_tuning import tune_learner, with_learner
from rl_dropout.comparison.metrics import tracked_key
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.preflight import Preflight, RunPlan
from rl_dropout.comparison.recipe import Recipe
from rl_dropout.comparison.report.publish import Comparison, publish
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.config.digests import Code
from rl_dropout.config.identity import changed_sources
from rl_dropout.config.user_modules import edited_since_import
from rl_dropout.errors import UserError
from rl_dropout.storage import study_folder
from rl_dropout.storage.logs import INFO
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.storage.study_folder import FLOOR, TUNING

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StudyRunner:
    study: Study
    dispatcher: Dispatcher
    config_name: str  # Of a bundled config that the study comes from.
    preflight: Preflight
    recipe: Recipe

    def run(
        self, arms: Sequence[PlannedArm], out: Path, notes: Sequence[str], label: str = "training"
    ) -> tuple[Analysis, Comparison]:
        settled = self.settle(arms, out)
        looks, random = self.study.looks, None
        if not arms[0].sweep:  # Or that may yet choose the environment.
            random = self._measure_random_play(self.preflight.check(arms[0])[0], len(arms), out)
        learner = tune_learner(arms, self.study, self.preflight, self.dispatcher, out)
        arms, shared = (
            [with_learner(arm, learner.choice) for arm in arms],
            frozenset(learner.choice),
        )
        ready = {
            arm.name: [
                dataclasses.replace(plan, tuned=shared) for plan in self.preflight.check(arm)
            ]
            for arm in arms
        }
        chosen, table, tuned = tuning.tune(arms, ready, self.study, self.dispatcher, out)
        notes = [*notes, *settled, *learner.notes, *tuned, *_unchecked(ready)]
        random = random or self._measure_random_play(chosen[arms[0].name], len(arms), out)
        groups = {arm.name: (chosen[arm.name], out / arm.folder) for arm in arms}
        runs: dict[str, list[StoredRun]] = {name: [] for name in groups}
        for first, last in itertools.pairwise((0, *looks)):
            added, moved = self.dispatcher.run(groups, range(first, last), out, label)
            runs = {name: runs[name] + added.get(name, []) for name in runs}
            _require_same_sources(runs)
            analysis = Analysis(runs, self.study, random, learner.choice)
            notes += moved
            if self.study.seeds == "auto":
                decisions = [q.decision for q in analysis.questions.values() if not q.unscored]
                if all(decision.kind != "undecided" for decision in decisions):
                    break
                unbeaten = {arm for decision in decisions for arm in decision.unbeaten}
                groups = {name: groups[name] for name in groups if name in unbeaten}
                logger.info("Undecided after %d seeds: %s.", last, ", ".join(groups))
        if edited := set(edited_since_import()) & _modules_of(runs):
            notes.append(
                f"These runs use {', '.join(sorted(edited))} as it was imported, and it has been "
                "edited since. To use the edit, reload it or restart, and run the study again."
            )
        tables = {"The learner": learner.table, "Tuning": table}
        return analysis, publish(analysis, out, notes, tables, self.recipe, may_play=True)

    def _measure_random_play(self, arm: RunPlan, arms: int, out: Path) -> StoredRun:
        runs = arms * self.study.looks[0]
        steps = random_steps(arm.config, runs, is_whole=self.study.metric == "coverage")
        played = self._play_at_random(arm, steps, out)
        _require_measurable(self.study, arm.config.track, played)
        more = steps_for_more_episodes(played, runs * arm.config.steps)
        return self._play_at_random(arm, more, out) if more > played.steps else played

    def _play_at_random(self, arm: RunPlan, steps: int, out: Path) -> StoredRun:
        played = (out / FLOOR).glob(f"*-steps/seed-{arm.config.seed}")  # A longer one will do too.
        steps = max([steps, *(int(path.parent.name.removesuffix("-steps")) for path in played)])
        config = random_play(arm.config, steps)
        digests = {
            name: value for name, value in arm.code.digests.items() if name.startswith("env")
        }
        plan = RunPlan(config, Code(digests), arm.sent, is_reported=False)
        groups = {"random": (plan, out / FLOOR / f"{config.steps}-steps")}
        return self.dispatcher.run(groups, range(1), out, "random play")[0]["random"][0]

    def settle(self, arms: Sequence[PlannedArm], out: Path) -> list[str]:
        """Record the arms, and set aside the runs of any that have changed. Returns a note."""
        saved, records, changes = study_folder.read_arms(out), {}, {}
        for arm in arms:
            now = records[arm.name] = record_of(arm, self._code(arm), self.config_name)
            now["max_seeds"] = self.study.max_seeds if self.study.seeds == "auto" else None
            if arm.name in saved and (what := what_changed(arm, now, saved[arm.name], out)):
                changes[arm.name] = what
        old = [saved[name]["folder"] for name in changes]
        reports = study_folder.OUTPUTS if old else ()  # They speak of the runs that go.
        trials = [f"{TUNING}/{folder}" for folder in old]
        count, target = study_folder.set_aside(out, [*old, *trials, *reports])
        study_folder.write_arms(out, saved | records)
        if not count:
            return []
        parts = " and ".join(sorted(set(changes.values())))
        note = (
            f"The {parts} of {', '.join(changes)} has changed. "
            f"Set {count} of its runs aside in {target}, and kept "
            f"{study_folder.count_runs(out)} other runs."
        )
        logger.info(note)
        return [note]

    def _code(self, arm: PlannedArm) -> dict[str, str]:
        """The digests of all its candidates together."""
        every = [plan.code.digests for plan in self.preflight.check(arm)]
        names = {name for digests in every for name in digests}
        return {
            name: ",".join(sorted({each[name] for each in every if name in each})) for name in names
        }


def _require_measurable(study: Study, track: Sequence[str], random: StoredRun) -> None:
    """Random play shows what `info` holds, before any training is spent."""
    if random.failure:
        return
    for key in track:
        if INFO + key not in random.summary:
            raise UserError(
                f"In {random.steps:,} steps of random play, info[{key!r}] was never a number. "
                "Check its spelling. If it is rare, give 0 on the other steps."
            )
    require_numbers(tracked_key(study.metric), random)
    if study.metric == "regret" and "regret" not in random.summary:
        raise UserError('The metric regret needs info["regret"], and this environment gives none.')


def _unchecked(ready: dict[str, list[RunPlan]]) -> list[str]:
    names = {name for plans in ready.values() for plan in plans for name in plan.code.unchecked}
    listed = "; ".join(sorted(names))
    caution = f"These cannot be checked for edits: {listed}. If you change one, use another --out."
    return [caution] if names else []


def _require_same_sources(runs: dict[str, list[StoredRun]]) -> None:
    first: dict[str, str] = {}
    for run in [run for each in runs.values() for run in each if not run.failure]:
        if edited := changed_sources(first, run.provenance.sources):
            raise UserError(f"{edited[0]} changed between this study's runs. Run it again.")
        first |= run.provenance.sources


def _modules_of(runs: dict[str, list[StoredRun]]) -> set[str]:
    return {name for each in runs.values() for run in each for name in run.provenance.sources}

"""A study over several environments: one of its own for each, and then the overall answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.preflight import Preflight, RunPlan
from rl_dropout.comparison.recipe import Recipe
from rl_dropout.comparison.report.overview import publish_overview
from rl_dropout.comparison.report.publish import Comparison
from rl_dropout.comparison.runner import StudyRunner
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.sizes import at_size
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.errors import UserError
from rl_dropout.storage import study_folder


@dataclass(frozen=True)
class StudyPlan:
    """The study of one environment, before it starts."""

    arms: list[PlannedArm]
    study: Study
    preflight: Preflight
    notes: list[str]
    recipe: Recipe  # Of the whole study.

    def runner(self, dispatcher: Dispatcher, config_name: str) -> StudyRunner:
        return StudyRunner(self.study, dispatcher, config_name, self.preflight, self.recipe)

    def run_plans(self) -> list[RunPlan]:
        """This builds every arm, so any mistake in one is found now."""
        largest = [at_size(self.arms[0], max(self.study.sizes))] if self.study.sizes else []
        arms = [*self.arms, *largest]
        return [plan for arm in arms for plan in self.preflight.check(arm)]

    @property
    def time_limit(self) -> int:
        """The longest of any arm, or 0 if one's is unknown."""
        limits = [plan.time_limit for plan in self.run_plans()]
        return max(limits) if all(limits) else 0


def compare_over_tasks(
    tasks: Mapping[str, StudyPlan], dispatcher: Dispatcher, config_name: str, out: Path
) -> Comparison:
    if study_folder.read_arms(out):
        raise UserError(f"{out} holds a study of one environment. Choose another --out.")
    study_folder.write_arms(out, {})
    analyses, comparisons, references = {}, {}, {}
    for (name, task), folder in zip(
        tasks.items(), study_folder.arm_folders(list(tasks)), strict=True
    ):
        runner = task.runner(dispatcher, config_name)
        analyses[name], comparisons[name] = runner.run(task.arms, out / folder, task.notes, name)
        references[name] = task.preflight.check(task.arms[0])[0].reference
    return publish_overview(analyses, references, comparisons, out, task.recipe)

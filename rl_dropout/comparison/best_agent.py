"""`best.pt`: the best agent that a study has trained."""

import contextlib
import dataclasses
import logging
import math
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from rl_dropout.agent.loading import load_agent
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.errors import UserError
from rl_dropout.files import writing_to
from rl_dropout.learning.types import Stream
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import BEST, BEST_LEARNER, LEARNER, RunFolder
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.training.environments import exits_as_failures
from rl_dropout.training.evaluation import GreedyEvaluation
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.setup import seeded_task
from rl_dropout.training.train import Result

logger = logging.getLogger(__name__)


class BestAgent(NamedTuple):
    arm: str
    seed: int
    chosen_with: float  # The figure that it was chosen for, which that flatters.
    fresh: float = math.nan
    trouble: str = ""  # Why it has no fresh figure.
    file: str = BEST  # Empty if it has none.


def keep_best_agent(analysis: Analysis, out: Path, may_play: bool) -> BestAgent | None:
    """The best run of the learners that are not beaten in the end. None if a fixed arm leads."""
    question, options = analysis.of_agents, []
    if question and question.decision.ranking[0] in analysis.learners:
        options = [
            (score, arm, run)
            for arm in question.decision.best
            for score, run in zip(question.by_seed[arm], analysis.arms[arm], strict=True)
            if arm in analysis.learners
            and math.isfinite(score)
            and (RunFolder(run.folder).can_resume or arm in analysis.contenders)
        ]
        # Where another library's learner leads, no DQN is handed over in its name.
        if (leader := question.decision.ranking[0]) in analysis.contenders:
            options = [option for option in options if option[1] == leader]
        else:
            options = [option for option in options if option[1] in analysis.dqns]
    for outdated in (out / BEST, *out.glob(f"{BEST_LEARNER}*")):
        if outdated.is_file():
            outdated.unlink()
    if not (question and options):
        return None
    score, arm, run = max(options, key=lambda option: option[0])
    best = BestAgent(arm, run.config.seed, question.metric.direction * score)
    if arm in analysis.contenders:
        file = _copied_learner(run.folder, out)
        return best._replace(trouble="only its own library can load it", file=file)
    try:
        saved = checkpoint.read(RunFolder(run.folder).checkpoint)
    except UserError as error:  # The comparison itself needs only the logs.
        logger.warning("There is no %s. %s", BEST, error)
        return None
    training = saved.pop("training")
    tracker = training["tracker"]
    if "table" in saved["spaces"]:  # It goes on learning as it serves, and must not forget.
        saved["training"] = {"agent": training["agent"]}
    checkpoint.write(out / BEST, saved)
    if run.rows_for(is_evaluated=True):
        return best._replace(trouble="the table has no fresh rows")
    if not may_play:  # A stranger's run may name a module, and importing that runs its code.
        return best._replace(trouble="these runs were only read")
    try:
        scored = _scored_again(run, out / BEST, tracker, seeds=len(analysis.arms[arm]))
    except Exception as error:  # The user's environment must not cost them the report.
        return best._replace(trouble=f"{type(error).__name__}: {error}")
    return best._replace(fresh=analysis.figure(scored, question.metric))


def _copied_learner(folder: Path, out: Path) -> str:
    """The name of what its own `save` wrote, if anything."""
    names = []
    for saved in sorted(folder.glob(f"{LEARNER}*")):
        if saved.is_dir():  # It may be large, and stays where it is.
            return str(saved)
        names.append(saved.name.replace(LEARNER, BEST_LEARNER, 1))
        with writing_to(out):
            shutil.copyfile(saved, out / names[-1])
    return " with ".join(names)


def _scored_again(run: StoredRun, file: Path, tracked: dict[str, Any], seeds: int) -> StoredRun:
    config = run.config
    with exits_as_failures(), contextlib.ExitStack() as closing:
        training = Tracker(seeded_task(config, config.seed, closing, rendered=False))
        training.load_state_dict(tracked)
        agent = load_agent(Result(file, config, run.summary))  # This brings the user's objects.
        agent.config = config
        length = config.monitoring.length_after(seeds * run.steps)
        seed = Stream.FRESH_EVALUATION.key(config.seed)
        score = GreedyEvaluation(agent, training, closing).score(seed, length)
    return dataclasses.replace(run, summary=run.summary | score.columns(has_episodes=True))

"""Comparing what exists already: our own runs, or scores from elsewhere."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.recipe import Recipe, recipe_for_existing
from rl_dropout.comparison.report.publish import Comparison, publish
from rl_dropout.comparison.settings import study_of
from rl_dropout.comparison.stored_runs import gather, how_seeds_were_added, stored_floor
from rl_dropout.config.layers import Table
from rl_dropout.errors import UserError
from rl_dropout.files import expanded
from rl_dropout.storage import study_folder
from rl_dropout.storage.folder import locked, new_folder
from rl_dropout.storage.stored_run import run_folders


def compare_existing(
    given: Any, tag: str, table: Table, asked: Table, out: Path | None
) -> Comparison:
    """`given` is a DataFrame, or one or more paths."""
    sources = list(given) if isinstance(given, list | tuple) else [given]
    if not sources:
        raise UserError("runs is empty. List the folders of the runs to compare.")
    paths = [expanded(each) for each in sources if isinstance(each, str | os.PathLike)]
    if not tag and paths and all(path.is_dir() and run_folders(path) for path in paths):
        arms, notes = gather(paths)
        study = study_of(list(arms), table | how_seeds_were_added(arms), asked, chose_arms=True)
        analysis = Analysis(arms, study, stored_floor(paths, arms))
        recipe = recipe_for_existing(paths, tag, study)
        with _folder_for_a_report(out, recipe) as folder:
            return publish(analysis, folder, notes, {}, recipe, may_play=False)

    # Pandas would slow the start of every study.
    from rl_dropout.comparison.scores.logs import MONITOR, read_logs
    from rl_dropout.comparison.scores.publish import analysed, publish_scores
    from rl_dropout.comparison.scores.table import read_table

    if not any(path.is_file() for path in paths) and paths:
        curves, notes = read_logs(paths, tag)
    elif paths[1:] or any(path.match(MONITOR) for path in paths):
        raise UserError("Give one file that holds all the scores, or folders of logs.")
    else:
        curves, notes = read_table(paths[0] if paths else given)
    policies = list(dict.fromkeys(curve.policy for curve in curves))
    study = study_of(policies, table | {"seeds": 1}, asked, chose_arms=True)
    analyses, recipe = analysed(curves, study), recipe_for_existing(paths, tag, study)
    with _folder_for_a_report(out, recipe) as folder:
        return publish_scores(analyses, notes, folder, recipe)


@contextlib.contextmanager
def _folder_for_a_report(out: Path | None, recipe: Recipe) -> Iterator[Path]:
    out = out or new_folder("comparison")
    if study_folder.holds_runs(out):  # An arm's aggregate could land in a run's own folder.
        raise UserError(f"{out} holds runs. Choose another --out for the comparison.")
    with locked(out):
        if study_folder.read_arms(out):
            raise UserError(f"{out} holds a study of its own. Choose another --out.")
        study_folder.write_arms(out, {})
        yield out
        recipe.write(out)

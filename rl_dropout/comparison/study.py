"""Carrying out a study in its folder: checks, then sweeps, then the runs that are reported."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from rl_dropout.comparison import continuation, tuning
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.preflight import Preflight
from rl_dropout.comparison.report.publish import Comparison, publish
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.workers.dispatch import Dispatcher
from rl_dropout.config.files import Table
from rl_dropout.storage import study_folder
from rl_dropout.storage.run_folder import changed_code
from rl_dropout.storage.study_folder import TUNING

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Conductor:
    study: Study
    dispatcher: Dispatcher
    config_name: str  # Of a bundled config that the study comes from.
    preflight: Preflight

    def conduct(
        self, arms: Sequence[PlannedArm], out: Path, notes: Sequence[str], label: str = "training"
    ) -> Comparison:
        arms, settled = self.settle(arms, out)
        ready = {arm.name: self.preflight.check(arm) for arm in arms}
        chosen, table, tuned = tuning.tune(arms, ready, self.study, self.dispatcher, out)
        groups = {arm.name: (chosen[arm.name], out / arm.folder) for arm in arms}
        runs, moved = self.dispatcher.run(groups, range(self.study.seeds), out, label)
        return publish(Analysis(runs, self.study), out, [*notes, *settled, *tuned, *moved], table)

    def settle(self, arms: Sequence[PlannedArm], out: Path) -> tuple[list[PlannedArm], list[str]]:
        """Agree the arms with what the folder holds, and record them. Returns notes as well."""
        saved = study_folder.read_arms(out)
        codes = {arm.name: self._code(arm) for arm in arms}
        edited, kept, adopted = [], {}, []
        for arm in [arm for arm in arms if arm.name in saved]:
            if changed_code(saved[arm.name]["code"], codes[arm.name]):
                edited.append(arm)
            else:
                now = self._record(arm, codes)
                kept[arm.name], overrides = continuation.as_begun(arm, now, saved[arm.name], out)
                adopted.append(overrides)
        peers = [arm.config for arm in kept.values()]
        arms = [kept.get(a.name) or continuation.like_its_peers(a, adopted, peers) for a in arms]

        notes = []
        if names := sorted({name for overrides in adopted for name in overrides}):
            notes.append(
                "This study goes on with its own settings, although the defaults have changed "
                f"since it began: {', '.join(names)}."
            )
        old = [saved[arm.name]["folder"] for arm in edited]
        count, target = study_folder.set_aside(out, [*old, *(f"{TUNING}/{name}" for name in old)])
        if count:
            notes.append(
                f"The code or data of {', '.join(arm.name for arm in edited)} has changed. Set "
                f"{count} of its runs aside in {target}, and kept "
                f"{study_folder.count_runs(out)} other runs."
            )
        for note in notes:
            logger.info(note)
        study_folder.write_arms(out, saved | {arm.name: self._record(arm, codes) for arm in arms})
        return arms, notes

    def _record(self, arm: PlannedArm, codes: dict[str, dict[str, str]]) -> Table:
        return continuation.record_of(arm, self.study, codes[arm.name], self.config_name)

    def _code(self, arm: PlannedArm) -> dict[str, str]:
        """The digests of all its candidates together."""
        every = [each.code.digests for each in self.preflight.check(arm)]
        names = {name for digests in every for name in digests}
        return {name: ",".join(sorted({each.get(name, "") for each in every})) for name in names}

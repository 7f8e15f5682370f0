"""What runs and studies know of a table."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from gymnasium import ObservationWrapper

from rl_dropout.envs.task import BEST_ACTION, DECISION, LOGGED, Env, Task, WholeLog, wrappers_of
from rl_dropout.errors import UserError
from rl_dropout.tables.learned_rows import LearnedRows, Overlap
from rl_dropout.tables.schema import Schema

if TYPE_CHECKING:  # Its module loads pandas, which other environments do not need.
    from rl_dropout.envs.table.env import TableEnv


class TableTask(Task):
    id_prefixes = ("rl_dropout/Table",)
    modules = ("rl_dropout.envs.table",)
    metric, names_actions = "regret", True
    policies = ("linear-ucb", "linear-thompson", "neural-linear", "thompson")
    # Nothing follows a step, and each one that explores is regretted.
    defaults: ClassVar = {
        "steps": 5000,
        "gamma": 0.0,
        "n_step": 1,
        "double_q": False,
        "target_update_every": 0,
        "burn_in": 20,
        "learning_starts": 20,
        "update_every": 1,
        "block_steps": 1,
        "batch_size": 64,
        "epsilon_end": 0.01,
        "epsilon_decay_steps": 100,
        "temperature_decay_steps": 1000,
        "dropout": 0.2,
    }

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._table = cast("TableEnv", env.unwrapped)
        self.rejects = lambda action: self._table.dealer.rejects(action)
        layers = reversed(wrappers_of(env))
        self._changes = [
            each.observation for each in layers if isinstance(each, ObservationWrapper)
        ]
        self.step = self._step_through_wrappers

    def _step_through_wrappers(self, action: int) -> tuple[Any, ...]:
        """The decision and a new row's unit join `info` here, where no wrapper can drop them."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        table = self._table
        if (table.log or table.reference) and not (
            action == table.last_action and math.isclose(reward, table.last_reward, rel_tol=1e-6)
        ):
            raise UserError(
                f"A wrapper changes the table's actions or rewards, but {BEST_ACTION} and a log's "
                "estimates rest on the table's own. Change its columns instead."
            )
        if table.log and not (self._changes or np.array_equal(observation, table.last_observation)):
            raise UserError(
                "A wrapper changes the log's observations as it steps, but the final policy learns "
                "from all rows at once. Use an ObservationWrapper, or change the log's columns."
            )
        decision = table.last_observation, table.actions[table.last_action]
        info = info | {DECISION: (*decision, table.cases.schema.checksum)}
        if table.dealer.passes == 0:
            info["row"] = table.dealer.unit
        return observation, reward, terminated, truncated, info

    @classmethod
    def references(cls, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        return (LOGGED, BEST_ACTION) if "action" in arguments else (BEST_ACTION,)

    def start_run(self, fixed: object) -> None:
        self._table.start_run(fixed)

    def read_by(self, schema: Mapping[str, Any]) -> None:
        self._table.read_by(Schema.from_dict(schema))

    def allow_for(self, learned: LearnedRows) -> None:
        self._table.allow_for(learned)

    def overlap(self, is_held_out: bool) -> Overlap:
        return self._table.overlaps[is_held_out]

    @property
    def schema(self) -> dict[str, Any]:
        return self._table.cases.schema.as_dict()

    def hold_out(self, trained_in: Env) -> None:
        self._table.hold_out(cast("TableEnv", trained_in.unwrapped))

    @property
    def rows(self) -> int:
        return len(self._table.dealer.rows)

    @property
    def doubt(self) -> float:
        table = self._table
        if self.overlap(table.dealer.is_held_out) == Overlap.FOUND:
            return math.inf
        return table.dealer.doubt(is_log=bool(table.log)) * (table.cases.payments.span or 1e-300)

    @property
    def facts(self) -> dict[str, str]:
        from rl_dropout.envs.table.facts import facts_of  # It loads pandas.

        return facts_of(self._table.cases)

    def whole_log(self) -> WholeLog | None:
        cases, log = self._table.cases, self._table.log
        if not log:
            return None
        rows = cases.split.training
        observations = cases.schema.observations(cases.cells[rows])
        for change in self._changes:
            observations = map(change, observations)
        learned = cases.as_learned(rows)._replace(sources=(cases.schema.checksum,))
        return WholeLog(observations, log.taken[rows], log.rewards[rows], learned)

    @property
    def can_snapshot(self) -> bool:
        return True

    def snapshot(self) -> dict[str, Any]:
        return self._table.dealer.state_dict() | {"overlaps": list(map(int, self._table.overlaps))}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._table.dealer.load_state_dict(snapshot)
        self._table.overlaps[:] = map(Overlap, snapshot.get("overlaps", [0, 0]))

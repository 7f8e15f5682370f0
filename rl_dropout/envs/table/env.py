"""`rl_dropout/Table-v0`: each row of a table is one decision."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from gymnasium import spaces

from rl_dropout.envs.base import Observation
from rl_dropout.envs.table.cases import Arguments, Cases, read_cases
from rl_dropout.envs.table.dealing import Dealer, TrainingDealer
from rl_dropout.envs.table.overlap import overlaps_of, rows_new_to
from rl_dropout.envs.table.roles import Role
from rl_dropout.envs.task import BEST_ACTION, LOGGED, Info
from rl_dropout.errors import UserError
from rl_dropout.files import bundled, expanded
from rl_dropout.tables.cells import MAX_CATEGORIES
from rl_dropout.tables.learned_rows import LearnedRows, Overlap
from rl_dropout.tables.schema import RowSpace, Schema
from rl_dropout.tables.sheet import Name

Names = Sequence[Name] | None

_recent: dict[tuple[Any, ...], Cases] = {}  # Each run makes the environment more than once.


class TableEnv(gymnasium.Env[Any, Any]):
    """A row is dealt, the agent picks an action, and it sees only that action's reward.

    Observation: the row's numbers, and its categories one-hot. `features` names them.
    Actions: the label's values in sorted order, or the reward columns. `actions` names them.
    Info: `regret`, which is what the row's best action would have paid more, if that is known.

    Args:
        data: a text file, which may be compressed; .parquet or .xlsx; a DataFrame; or
            the example "offer-log".
        label: the column that holds the right action. That action pays 1, and the others 0.
        rewards: instead, a column for each action with what it pays.
        action, reward: instead, the columns of a log: what was done, and what that paid.
        propensity: a log's column of the chance that its action had, "constant" or "estimate".
        unit: the column that says whose row it is. By default it is found; False is none.
        time: the column that says when, likewise.
        eligible: a column that lists a row's allowed actions, as gift|coupon; or a column for
            each action, as a list or a dict.
        ignore: columns that are no inputs.
        categories: columns whose numbers are not amounts.
        gaps: more spellings of a missing value.
        decimal: "point" or "comma", if a file is ambiguous.
    """

    def __init__(
        self,
        data: Any = None,
        label: Name | None = None,
        rewards: Names = None,
        ignore: Names = None,
        decimal: str | None = None,
        action: Name | None = None,
        reward: Name | None = None,
        propensity: Name | None = None,
        categories: Names = None,
        gaps: Names = None,
        unit: Role = None,
        time: Role = None,
        eligible: Name | Names | Mapping[str, Name] = None,
    ) -> None:
        kinds = [label is not None, rewards is not None, action is not None]
        if data is None or sum(kinds) != 1 or (action is None) != (reward is None):
            raise UserError(
                "A table needs data, and either label, rewards, or a log's action and reward: "
                '{"data": "log.csv", "action": "offer", "reward": "bought", "propensity": "p"}.'
            )
        if (action is None) != (propensity is None):
            raise UserError(
                "A log, and only a log, needs its propensity: the column that holds the chance "
                'which its action had; "constant", if the chances were the same for every row, as '
                'in an A/B test; or "estimate", if they depended on this table\'s columns alone.'
            )
        if rewards is not None and not 2 <= len(_listed(rewards)) <= MAX_CATEGORIES:
            raise UserError(f"rewards must list from 2 to {MAX_CATEGORIES} columns: the actions.")
        if unit is True or time is True:
            raise UserError("unit and time take a column's name, or false.")
        targets = label, _listed(rewards), action, reward, propensity
        reading = _listed(ignore), _listed(categories), _listed(gaps), decimal
        columns = tuple(eligible.items()) if isinstance(eligible, Mapping) else _listed(eligible)
        self._use(_cases(data, Arguments(*targets, *reading, unit, time, columns)))
        self.dealer: Dealer = TrainingDealer(self.cases.split)
        self.reference = ""
        self._learned: LearnedRows | None = None  # By a saved agent.
        self.overlaps = [Overlap.NONE] * 2  # Of the training rows, and of the scored ones.

    def _use(self, cases: Cases) -> None:
        self.cases, self.actions, self.features = cases, cases.schema.actions, cases.schema.features
        self.log = cases.log
        self.action_space = spaces.Discrete(len(self.actions))
        self.observation_space = RowSpace(cases.schema)
        self._shown: tuple[int, Observation] = -1, np.empty(0, np.float32)

    def read_by(self, schema: Schema) -> None:
        self._use(self.cases.read_by(schema))

    def allow_for(self, learned: LearnedRows) -> None:
        """If some of its rows are not known, they are taken to be those that a run deals."""
        cases, split, self._learned = self.cases, self.cases.split, learned
        if learned.sources == (cases.schema.checksum,):
            self.overlaps[:] = Overlap.FOUND, Overlap.NONE  # These same rows were held out.
            return
        dealt, scored = overlaps_of([split.training, split.held_out], cases, learned)
        if cases.schema.checksum in learned.sources or not learned.are_all:
            dealt = Overlap.FOUND
        self.overlaps[:] = dealt, scored

    def observation_of(self, row: Mapping[str, Any]) -> Observation:
        """For a new row, by its columns' names. None is a gap, and so is a new category."""
        return self.cases.schema.observation(self.cases.schema.cells_of_row(row))

    def start_run(self, fixed: object) -> None:
        """A log is replayed in a run. The action of a reference is the only one that is legal."""
        self.reference = str(fixed) if fixed in (LOGGED, BEST_ACTION) else ""
        if fixed == LOGGED and not self.log:
            raise UserError(f"fixed = {LOGGED!r} needs a log, with its action and reward.")
        self.dealer = TrainingDealer(self.cases.split, self.log, replays=fixed != LOGGED)
        # The best action is never chosen on the rows that it is played on, which would flatter it.
        self._ranking = self.cases.rankings[1]

    def hold_out(self, trained_in: "TableEnv") -> None:
        """Deal only rows that training never sees: a fifth, or those of another table."""
        if self.actions != trained_in.actions:
            raise UserError(
                f"A table to evaluate on needs the actions {trained_in.actions}, and not "
                f"{self.actions}."
            )
        self.read_by(trained_in.cases.schema)
        cases, theirs, self.overlaps = self.cases, trained_in.cases, trained_in.overlaps
        rows, with_training = cases.split.held_out, Overlap.NONE
        has_same_cases = np.array_equal(cases.cells, theirs.cells, equal_nan=True)
        has_same_cases &= np.array_equal(rows, theirs.split.held_out)
        if not has_same_cases:
            rows, with_training = rows_new_to(theirs, cases)
        # Another log may have the very same cases.
        is_same_table = has_same_cases and cases.schema.checksum == theirs.schema.checksum
        if trained_in._learned and not is_same_table:
            [self.overlaps[1]] = overlaps_of([rows], cases, trained_in._learned)
        self.overlaps[1] = max(self.overlaps[1], with_training)
        self.dealer, self._ranking = Dealer(cases.split, rows), theirs.rankings[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        if seed is not None or self.dealer.seed is None:
            self.dealer.start(int(self.np_random.integers(2**63)))
        self.dealer.deal()
        row, observation = self.dealer.row, self._observe()
        allowed = None if self.cases.allowed is None else self.cases.allowed[row]
        if not self.reference:
            return observation, {} if allowed is None else {"action_mask": allowed.copy()}
        if self.log and self.reference == LOGGED:
            action = self.log.taken[row]
        elif (allowed := self.cases.schema.within_limits(observation, allowed)) is None:
            action = self._ranking[0]
        else:
            action = self._ranking[allowed[self._ranking].argmax()]
        return observation, {"action_mask": np.arange(len(self.actions)) == action}

    def _observe(self) -> Observation:
        """A step shows its row again, which is not worth working out twice."""
        if self._shown[0] != self.dealer.row:
            row = self.dealer.row
            self._shown = row, self.cases.schema.observation(self.cases.cells[row])
        return self._shown[1].copy()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if action not in range(len(self.actions)):
            raise UserError(f"An action must be from 0 to {len(self.actions) - 1}, not {action!r}.")
        dealer, row, log = self.dealer, self.dealer.row, self.log
        observation, allowed = self._observe(), self.cases.allowed
        if allowed is not None and not allowed[row, action]:
            raise UserError(f"{self.actions[action]!r} is not eligible here. Obey the action mask.")
        info: Info = {}
        if log is None:
            payments = self.cases.payments.at(row)
            reward, weight = payments[action], 1.0
            info["regret"] = float(
                (payments if allowed is None else payments[allowed[row]]).max() - reward
            )
        elif dealer.replays or self.reference == LOGGED:
            reward, weight = log.rewards[row], len(self.actions) if dealer.replays else 1.0
        else:
            reward, weight = log.at(row)[action], (action == log.taken[row]) / log.chances[row]
            supported = self.cases.schema.within_limits(observation, None)
            if not weight and supported is not None and not supported[action]:
                reward = log.least_reward  # The model alone would vouch for it.
        dealer.count(weight)
        self.last_observation = self._shown[1]  # A wrapper may change the other in place.
        self.last_action, self.last_reward = action, float(reward)
        return observation, float(reward), True, False, info


def _listed(names: Names | Name) -> tuple[Name, ...]:
    return (
        (names,) if isinstance(names, str | int | float) else tuple(() if names is None else names)
    )


def _cases(data: Any, given: Arguments) -> Cases:
    if isinstance(data, pd.DataFrame):
        data = data.copy()  # The caller may change theirs.
    elif isinstance(data, str) and not os.path.isfile(data):  # noqa: PTH113 (it may be too long)
        data = bundled("envs", ".csv").get(data, data)
    if (stamp := _stamp(data)) is None:
        return read_cases(data, given)
    if (key := (stamp, given)) not in _recent:
        if len(_recent) > 1:
            del _recent[next(iter(_recent))]
        _recent[key] = read_cases(data, given)
    return _recent[key]


def _stamp(data: Any) -> tuple[Any, ...] | None:
    """It changes with the data. None for what cannot be read, as the reader will say why."""
    try:
        if isinstance(data, pd.DataFrame):
            rows = pd.util.hash_pandas_object(data, index=any(data.index.names)).to_numpy()
            return hash(rows.tobytes()), *data.index.names, *data.columns, *map(str, data.dtypes)
        with expanded(data).open("rb") as file:  # Opened, so that each run sees its inputs.
            status = os.fstat(file.fileno())
        return expanded(data).absolute(), status.st_mtime_ns, status.st_size
    except (OSError, TypeError):
        return None

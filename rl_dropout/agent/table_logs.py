"""A table's log, as an agent learns from it."""

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rl_dropout.agent.building import Parts, new_parts
from rl_dropout.agent.controller import Controller
from rl_dropout.agent.dqn import Dqn
from rl_dropout.agent.encoding import Encoder
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import DECISION, WholeLog
from rl_dropout.errors import UserError, unknown
from rl_dropout.kernels.graph import keys_of
from rl_dropout.learning.types import Array, Transition
from rl_dropout.tables.eligibility import allowed_in, require_allowed
from rl_dropout.tables.learned_rows import LearnedRows, codes_of
from rl_dropout.tables.schema import Schema


def is_table(log: Any) -> bool:
    is_rows = isinstance(log, list) and log and isinstance(log[0], Mapping)
    return (
        isinstance(log, str | os.PathLike)
        or hasattr(log, "iloc")
        or bool(is_rows and "observations" not in log[0])
    )


def logged_rows(log: Any, schema: Schema, action: str, reward: str) -> tuple[Array, Array, Array]:
    """The cells, actions and rewards of a file, a DataFrame or rows. Empty names are the usual."""
    from rl_dropout.tables.reading import read_sheet  # pandas would slow every start.

    for number, row in enumerate(log if isinstance(log, list) else ()):
        if lacking := {each.name for each in schema.inputs} - set(map(str, row)):
            raise UserError(f"Row {number} has no {min(lacking)!r}. Give None for a gap.")
    sheet = read_sheet(log, action or schema.action)
    taken = sheet.categories(sheet.position(action or schema.action))
    rewards = sheet.numbers(sheet.position(reward or schema.reward))
    for column in (taken, rewards):
        sheet.require_no_gaps(column)
    indices = []
    for name in taken.categories or ():
        if name not in schema.actions:
            raise UserError(f"{unknown('action', name, schema.actions)} Or call add_action first.")
        indices.append(schema.actions.index(name))
    actions = np.take(indices, taken.values.astype(int))
    if eligible := {name: each for name, each in schema.eligible.items() if name in sheet.names}:
        require_allowed(sheet, allowed_in(sheet, eligible, schema.actions), actions, schema.actions)
    return schema.cells_of_sheet(sheet), actions, rewards.values


def encoded_rows(encoder: Encoder, observations: Iterable[Any], count: int) -> Array:
    row = np.dtype((np.float32, encoder.problem.input_shape))
    return np.fromiter(map(encoder.encode, observations), row, count)


def taught_parts(log: WholeLog, encoder: Encoder, before: Controller, config: Config) -> Parts:
    """A fresh learner, but for any `init_from`, that has learned from the whole log."""
    (_, after), encoder = new_parts(config, encoder.description), copy.copy(encoder)
    assert isinstance(before, Dqn) and isinstance(after, Dqn) and encoder.learned
    encoder.learned = copy.deepcopy(encoder.learned)
    encoder.learned.add(log.rows)
    after.runner.load_state_dict(copy.deepcopy(before.runner.state_dict()))
    after.trainer.inherit(before.trainer)
    inputs = encoded_rows(encoder, log.observations, len(log.actions))
    after.trainer.learn_whole(inputs, log.actions, log.rewards)
    return encoder, after


def row_of(step: Transition, encoder: Encoder) -> LearnedRows:
    """Only a run can vouch for it. In any other loop, a wrapper may have changed it."""
    if is_vouched := DECISION in step.info:
        observation, action, source = step.info[DECISION]
    elif schema := encoder.schema:
        observation = step.observation[encoder.newest][: len(schema.features)]
        action, source = schema.actions[step.action], 0
    else:
        return LearnedRows()
    keys, rewards = keys_of(observation[None]), np.array([step.reward], np.float32)
    return LearnedRows(keys, codes_of([action]), rewards, is_vouched, (source,))

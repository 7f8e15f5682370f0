"""What a study says of how it read a table."""

import math

from rl_dropout.envs.table.cases import Cases
from rl_dropout.envs.table.logs import ESTIMATE
from rl_dropout.envs.table.payments import Array
from rl_dropout.tables.schema import Limit

ESTIMATED = (
    "The log's chances are estimated. This assumes that its actions depended on these inputs "
    "alone, each adding its own effect. If they also depended on anything else, it may be wrong."
)
DATED = (
    "Learning is replayed on the older rows, and so speaks of the past. For what to do from now "
    "on, go by the final policy, which is scored on the newest."
)
MOST_NAMED = 6


def facts_of(cases: Cases) -> dict[str, str]:
    schema, log = cases.schema, cases.log
    facts = {"inputs": _inputs(cases), "split": _split(cases)}
    ranking = [schema.actions[action] for action in cases.rankings[0]]
    is_restricted = schema.eligible or ranking[0] in {limit.action for limit in schema.limits}
    facts["best_action"] = ranking[0]
    if is_restricted:
        facts["next_best_actions"] = ", ".join(map(repr, ranking[1:MOST_NAMED]))
    facts["kind_of_table"] = "log" if log else "full"
    if cases.roles.time is not None:
        facts["time"] = cases.sheet.names[cases.roles.time]
    assumptions = [
        ESTIMATED if log and log.method == ESTIMATE else "",
        DATED if "time" in facts else "",
    ]
    facts |= {"assumes": " ".join(filter(None, assumptions)), "limits": _limits(cases)}
    return {name: fact for name, fact in facts.items() if fact}


def _inputs(cases: Cases) -> str:
    text, useless = str(cases.schema), [cases.sheet.names[at] for at in cases.roles.left_out]
    if cases.left_out:
        text += f" Left out, as they give the reward away: {', '.join(cases.left_out)}."
    if useless:
        text += f" Left out, as they look like ids, dates or free text: {', '.join(useless)}."
    return text


def _split(cases: Cases) -> str:
    split, (unit, time, _) = cases.split, cases.roles
    names = ["none" if at is None else cases.sheet.names[at] for at in (unit, time)]

    def size(rows: Array) -> str:
        units = "" if unit is None else f" of {split.count_units(rows):,} units"
        return f"{len(rows):,} rows{units}"

    text = f"Unit: {names[0]}. Time: {names[1]}. Training has {size(split.training)}. "
    text += f"The final score has {size(split.held_out)}"
    if time is not None:
        text += f", from {cases.sheet.frame.iloc[split.held_out[0], time]} on"
    if unused := cases.payments.is_known.sum() - len(split.training) - len(split.held_out):
        text += f". So that no unit is on both sides, {unused:,} rows are on neither"
    return f"{text}."


def _limits(cases: Cases) -> str:
    if not (limits := cases.schema.limits):
        return ""
    amounts = {each.name for each in cases.schema.amounts}
    listed = [_in_words(limit, limit.feature in amounts) for limit in limits[:MOST_NAMED]]
    more = f"; and {len(limits) - MOST_NAMED} more" if limits[MOST_NAMED:] else ""
    rows = "The log" if cases.roles.time is None else "In its newest rows, the log"
    return (
        f"{rows} never took {'; '.join(listed)}{more}. No policy gets credit for that, and no "
        'learner does it. If the log has columns that say what is allowed, give them as "eligible".'
    )


def _in_words(limit: Limit, is_amount: bool) -> str:
    if limit.low == math.inf:
        return repr(limit.action)
    if not is_amount:
        return f"{limit.action!r} where {limit.feature}"
    side = f"below {limit.low:g}" if math.isfinite(limit.low) else f"above {limit.high:g}"
    return f"{limit.action!r} where {limit.feature} is {side}"

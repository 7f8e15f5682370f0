"""How far a log's verdict can be trusted, on logs that are drawn from tables whose truth is known.

Usage: python benchmarks/logs.py FOLDER [--logs N] [--part coverage|false-gains|replay]
FOLDER holds UCI's shuttle.trn and agaricus-lepiota.data, compressed or not.
"""

import argparse
import collections
import functools
import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import rl_dropout
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.metrics import METRICS
from rl_dropout.comparison.report.tables import with_interval
from rl_dropout.comparison.settings import Study
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.tables.sheet import Sheet
from rl_dropout.training.train import open_session

TABLE, ROWS = "rl_dropout/Table-v0", 8000
LEARNERS = {"ucb": {"policy": "linear-ucb"}, "thompson": {"policy": "thompson"}}
REFERENCES = ("logged", "best-action")
LOG = {"action": "action", "reward": "reward", "propensity": "chance"}


def tables(folder: Path) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Each one's inputs, and what each action pays on average."""
    shuttle = pd.read_csv(min(folder.glob("shuttle.trn*")), sep=" ", header=None)
    mushroom = pd.read_csv(min(folder.glob("agaricus-lepiota.data*")), header=None)
    eating = np.where(mushroom.pop(0) == "e", 5.0, -15.0)
    rng = np.random.default_rng(0)
    noisy = pd.DataFrame(rng.normal(size=(20_000, 4)))
    chances = 0.2 + 0.1 * np.tanh(noisy.to_numpy() @ rng.normal(size=(4, 3)))
    return {
        "Shuttle": (shuttle, np.eye(7)[shuttle.pop(9) - 1]),
        "Mushroom": (mushroom, np.column_stack([eating, 0 * eating])),
        "Noisy": (noisy, chances),
    }


def paid(means: np.ndarray, rng) -> np.ndarray:
    """A mean from 0 to 1 is a chance of 1. A poisonous mushroom pays 5 or −35."""
    luck = rng.random(means.shape)
    return np.select([means < 0, means > 1], [np.where(luck < 0.5, 5, -35), means], luck < means)


def drawn_log(inputs, means, is_lopsided, rng, rows=ROWS) -> pd.DataFrame:
    """A lopsided policy takes a favourite 70% of the time, which depends on the first column."""
    picked, actions = rng.integers(len(inputs), size=rows), means.shape[1]
    log, chances = inputs.iloc[picked].reset_index(drop=True), np.full((rows, actions), 1 / actions)
    if is_lopsided:
        first = inputs.iloc[:, 0].rank(pct=True).to_numpy()[picked]
        chances = 0.3 * chances + 0.7 * np.eye(actions)[(first > 0.6).astype(int)]
    taken = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    reward = paid(means[picked, taken], rng)
    return log.assign(action=taken, reward=reward, chance=chances[range(rows), taken])


def studied(table: dict, arms: dict, seeds: int, steps: int, out: str) -> Analysis:
    """As `compare` would judge it, without the time that its workers and figures take."""
    runs = {arm: [] for arm in arms}
    for arm, seed in itertools.product(arms, range(seeds)):
        settings = {"env": TABLE, "env_kwargs": table, "seed": seed, "steps": steps} | arms[arm]
        with open_session(None, settings, f"{out}/{arm}/{seed}", None, False) as session:
            session.draws_figures = False
            collections.deque(session, 0)
        runs[arm].append(StoredRun.read(session.lead.folder.path))
    return Analysis(runs, Study(seeds=seeds))


def true_value(folder: Path, inputs: pd.DataFrame, means: np.ndarray) -> float:
    agent = rl_dropout.load_agent(folder)
    schema = agent.encoder.schema
    rows = [schema.observation(row) for row in schema.cells_of_sheet(Sheet.of(inputs, None))]
    return means[range(len(means)), agent.to_module()(torch.tensor(np.array(rows)))[1]].mean()


def coverage(inputs, means, draw, logs: int) -> str:
    """One seed, so that the interval rests on the rows alone."""
    covered, widths = [], []
    for _ in range(logs):
        with tempfile.TemporaryDirectory() as out:
            study = studied({"data": draw()} | LOG, {"ucb": LEARNERS["ucb"]}, 1, 500, out)
            if not study.final.row_errors.unjudged:
                truth = true_value(study.arms["ucb"][0].folder, inputs, means)
                widths.append(1.96 * study.final.row_errors("ucb"))
                covered.append(abs(study.final.figure("ucb") - truth) <= widths[-1])
    return f"{np.mean(covered):.1%} of {len(covered)} judged, ± {np.median(widths):.3f}"


def replay(inputs, means, draw, logs: int) -> str:
    """On the full table, each action pays as it would in a log."""
    rng, names = np.random.default_rng(1), [f"pays {each}" for each in range(means.shape[1])]
    full = inputs.assign(**dict(zip(names, paid(means, rng).T, strict=True)))
    found = []
    for table in ({"data": draw(rows=40_000)} | LOG, {"data": full, "rewards": names}):
        with tempfile.TemporaryDirectory() as out:
            arms = {"ucb": LEARNERS["ucb"] | {"evaluation_steps": 0}}
            study = studied(table, arms, 10, 1000, out)
            found.append(with_interval(study.ask(METRICS["exploring"]).estimate("ucb")))
    return "by replay {}, on the table {}".format(*found)


def false_gains(inputs, means, draw, logs: int) -> str:
    """Every action pays alike here, so no policy beats the log's own."""
    arms, winners, gains = LEARNERS | {name: {"fixed": name} for name in REFERENCES}, [], []
    for _ in range(logs):
        with tempfile.TemporaryDirectory() as out:
            study = studied({"data": draw(rows=3000)} | LOG, arms, 5, 300, out)
            questions = study.questions.values()
            winners.append(any(each.decision.kind == "winner" for each in questions))
            others = [arm for arm in arms if arm != study.baseline]
            gains.append([q.gap(arm, study.baseline).low > 0 for q in questions for arm in others])
    return (
        f"a winner in {np.mean(winners):.1%} of {logs}; {np.mean(gains):.1%} of the gaps, and any "
        f"in {np.any(gains, axis=1).mean():.1%} of the studies"
    )


def main() -> None:
    parts = {"coverage": coverage, "replay": replay, "false-gains": false_gains}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--part", choices=parts, default="coverage")
    parsed = parser.parse_args()
    logging.disable(logging.WARNING)
    known = tables(parsed.folder)
    if parsed.part == "false-gains":
        inputs, means = known["Noisy"]
        known = {"No gain": (inputs, means[:, [0, 0, 0]])}
    for (name, (inputs, means)), is_lopsided in itertools.product(known.items(), (False, True)):
        draw = functools.partial(drawn_log, inputs, means, is_lopsided, np.random.default_rng(0))
        found = parts[parsed.part](inputs, means, draw, parsed.logs)
        print(f"{name}, {'lopsided' if is_lopsided else 'uniform'}: {found}", flush=True)


if __name__ == "__main__":
    main()

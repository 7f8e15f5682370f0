"""The explorer: it heads for whatever a bonus calls new, and back to the best reward that it found.

It alternates with the policy, and changes nothing in how the task's network learns (Whitney et al.
2021; Schäfer et al. 2022). It steers by the graph of the steps so far while that is trusted, and
otherwise by a network.
"""

import dataclasses
import math
from numbers import Real
from typing import Any

import numpy as np

from rl_dropout.learning.cells import FEWEST_CELLS, MOST_CELLS
from rl_dropout.learning.exploration_values import ExplorationValues, GraphValues
from rl_dropout.learning.finds import Finds
from rl_dropout.learning.graph import Graph, Plan
from rl_dropout.learning.loops import Loops
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.policies import best_action, random_action
from rl_dropout.learning.rollouts import Rollouts
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Array, Mask, Steps, Stream, Transition

BATCH_SIZE = 64
UPDATE_EVERY, IDLE_UPDATE_EVERY = 4, 32  # Steps, on its own rollouts and on the policy's.
NEWEST_STEPS = 200  # A quarter of a batch is of these, so that a place is soon no longer new.
RETURN_EPSILON = 0.05  # So the task's network also learns what leaving the best path is worth.
HIGHEST_GAMMA = 0.999  # For value iteration, which at 1 need not converge.


def explorers_spec(spec: Spec, stream: Stream, **model: Any) -> Spec:
    """For its networks, which are small and learn fast, whatever the task's is like."""
    learning = dataclasses.replace(
        spec.learning,
        optimizer="adam",
        learning_rate=0.002,
        weight_decay=0.0,
        target_update_every=4,
        double_q=False,
    )
    layers = dataclasses.replace(spec.model, network="", layer_norm=False, **model)
    return dataclasses.replace(spec, model=layers, learning=learning, seed=stream.key(spec.seed))


@dataclasses.dataclass(frozen=True)
class Constants:
    """What `explorer_kwargs` sets."""

    gamma: float = 0.99  # The discount of novelty.
    n_step: int = 8  # The most steps of novelty that the network's targets add up.
    max_share: float = 0.9  # Of the steps, and of the rollouts.
    min_share: float = 0.05
    rollout_steps: int = 200  # A rollout ends with its episode, or after these if none was longer.

    def __post_init__(self) -> None:
        if not all(isinstance(each, Real) for each in dataclasses.astuple(self)):
            raise ValueError("each must be a number")
        if not (0 < self.gamma < 1 and self.rollout_steps >= 1):
            raise ValueError("it needs 0 < gamma < 1 and rollout_steps ≥ 1")
        if not 0 <= self.min_share <= self.max_share <= 1:
            raise ValueError(
                f"it needs 0 ≤ min_share ({self.min_share}) ≤ max_share ({self.max_share}) ≤ 1"
            )
        if self.n_step not in range(1, BATCH_SIZE + 1):
            raise ValueError(f"n_step must be a whole number from 1 to {BATCH_SIZE}")


class Explorer(Loggable):
    def __init__(
        self,
        trainer: Trainer,
        by_network: ExplorationValues,
        by_graph: GraphValues,
        graph: Graph,
        loops: Loops,
        constants: Constants,
    ) -> None:
        assert trainer.bonus
        spec = trainer.learner.model.spec
        self._bonus, self._replay, self._scales = trainer.bonus, trainer.replay, trainer.scales
        self._cells = trainer.cells
        self._rewards = np.zeros(trainer.replay.capacity, np.float32)  # Of each row's first step.
        self._by_network, self._by_graph = by_network, by_graph
        self.graph, self.loops, self._rewards_ahead = graph, loops, Plan(graph)
        self._gamma, self._task_gamma = constants.gamma, min(spec.learning.gamma, HIGHEST_GAMMA)
        self.rollouts = Rollouts(constants.max_share, constants.min_share, constants.rollout_steps)
        self._rng = np.random.default_rng(Stream.EXPLORER.key(spec.seed))
        self._every_action = np.ones(spec.n_actions, bool)
        self._finds = Finds()
        self._starts: set[int] = set()  # Cells in which episodes began, until they are many.
        self._unrated: list[int] = []  # Rows of the replay.
        self._peak = self._lowest = 0.0  # Of any batch's mean novelty, and of any step's.
        self.steps = self.graph_steps = 0  # Those that it chose, and of them those by the graph.

    @property
    def _relies_on_graph(self) -> bool:
        """A graph of coarse cells is a rough model, which has to earn its turns."""
        return self.graph.is_trusted and self._cells.are_fine

    @property
    def _explores_by_graph(self) -> bool:
        return self._relies_on_graph or (self.graph.is_trusted and self._finds.favours_graph)

    @property
    def _may_have_many_levels(self) -> bool:
        """If outcomes vary too, each level hides something, and a table of them all never fills.

        Trying every action everywhere would take the whole run, where a network generalises.
        """
        is_large = self.graph.is_trusted and self._cells.are_exact and len(self.graph) > MOST_CELLS
        return is_large and len(self._starts) > FEWEST_CELLS

    def act(self, observation: Array, legal: Mask | None) -> int | None:
        """None on the policy's rollouts, and until the bonus has called anything new."""
        legal, action = self._every_action if legal is None else legal, None
        if self._peak and self.rollouts.is_exploring:
            action = self._towards_novelty(observation, legal)
        elif self._peak and self.rollouts.is_returning and self.graph.is_trusted:
            action = self._towards_reward(observation, legal)
        self.log("explorer_share", action is not None and self.rollouts.is_exploring)
        self.log("return_share", action is not None and self.rollouts.is_returning)
        if action is not None:
            self.steps += 1
            self.graph_steps += self.rollouts.is_returning or self._explores_by_graph
        return action

    def _towards_novelty(self, observation: Array, legal: Mask) -> int:
        values = (self._by_graph if self._explores_by_graph else self._by_network).at(observation)
        options = self.loops.ways_out(observation, legal)
        action = best_action(np.where(options, values, -np.inf), self._rng)
        # No more can lie ahead than an episode has steps for. In a bandit, that is nothing.
        longest, ahead = self.rollouts.longest_episode, float(values[action]) / self._peak
        most = 1 - self._gamma ** (longest - 1) if longest else 1
        self.rollouts.expect(1.0 if math.isinf(ahead) else min(ahead, most))
        return action

    def _towards_reward(self, observation: Array, legal: Mask) -> int | None:
        """None where the graph knows no legal action."""
        if self._rng.random() < RETURN_EPSILON:
            return random_action(legal, self._rng)
        cell = self._cells.of_one(observation)
        values = np.where(legal, self._rewards_ahead.at(cell), -np.inf)
        return best_action(values, self._rng) if values.max() > -np.inf else None

    def observe(self, step: Transition) -> None:
        """After the trainer has stored it."""
        rollouts, graph = self.rollouts, self.graph
        row, (cell, next_cell) = self._replay.row_of(self._replay.added - 1), self._cells.latest
        self._rewards[row] = step.reward
        if not rollouts.episode_steps and len(self._starts) <= FEWEST_CELLS:
            self._starts.add(cell)
        if self._cells.are_new:
            self._rebuild_graph()
        else:
            graph.add(cell, step.action, step.reward, next_cell, step.terminated, step.next_legal)
        self._unrated.append(row)
        if len(self._unrated) >= (UPDATE_EVERY if rollouts.is_exploring else IDLE_UPDATE_EVERY):
            self._learn()
        ends_episode = step.terminated or step.truncated
        is_contested = rollouts.is_exploring and not self._cells.are_fine
        if is_contested:
            self._finds.count(self._cells.has_founded)
        reward = step.reward / self._scales.reward
        rollouts.count_step(reward, ends_episode, graph.is_trusted, self._relies_on_graph)
        if is_contested and rollouts.steps == 0:
            self._finds.choose(self._rng)
        # The graph knows which loops are worth going round, and a policy's may be one that pays.
        may_pay = step.reward and not rollouts.is_exploring
        if rollouts.steps == 0 or may_pay or rollouts.is_unaided or graph.is_trusted:
            self.loops.forget()
        else:
            self.loops.count(step)

    def note_mask(self, observation: Array, legal: Mask) -> None:
        """One that came after the step to this observation."""
        self.graph.note_mask(self._cells.of_one(observation), legal)

    def _rebuild_graph(self) -> None:
        """From the replay, with one step of each action in each cell rated anew."""
        graph, row_of_pair = self.graph, dict[int, int]()
        graph.start_anew()
        self._by_graph.start_anew()
        self._rewards_ahead.start_anew()
        for steps, cells, next_cells in () if graph.is_given_up else self._cells.of_replay():
            columns = cells, steps.actions, self._rewards[steps.rows], next_cells, steps.is_terminal
            masks = steps.next_legal if len(steps.next_legal) else [None] * len(cells)
            for step in zip(*(column.tolist() for column in columns), masks, strict=True):
                graph.add(*step)
            row_of_pair.update(zip((cells + steps.actions).tolist(), steps.rows, strict=True))
        rows = np.array(list(row_of_pair.values()))
        for start in range(0, 0 if graph.is_given_up else len(rows), BATCH_SIZE):
            self._by_graph.learn(*self._rated(np.resize(rows[start:], BATCH_SIZE)))

    def _rated(self, rows: Array) -> tuple[Steps, Array]:
        steps = self._replay.steps_at(rows)
        novelty = self._bonus.rewards_of(steps)
        self.log("bonus", novelty.mean())
        # An episode's end is worth 0, so it would beat any novelty below that.
        self._lowest = min(self._lowest, float(novelty.min()))
        return steps, novelty - self._lowest

    def _learn(self) -> None:
        if self._may_have_many_levels:
            self.graph.give_up_unless_certain()
        values = self._by_graph if self._relies_on_graph else self._by_network
        steps, novelty = self._rated(self._draw_rows(values.stretch))
        self._peak = max(self._peak, float(novelty.mean()))
        self._by_graph.learn(steps, novelty)  # Also before it is trusted, while nodes are new.
        if self.graph.is_trusted:
            self._rewards_ahead.iterate(self.graph.rewards, self._task_gamma)
        if not self._relies_on_graph:
            self._by_network.learn(steps, novelty)

    def _draw_rows(self, length: int) -> Array:
        """Stretches of consecutive steps, and last the steps that have no novelty yet."""
        replay, stretches = self._replay, BATCH_SIZE // length
        ages = self._rng.integers(len(replay), size=stretches)
        ages[: stretches // 4] %= NEWEST_STEPS
        starts = self._unrated[-1] - ages - (length - 1)
        rows: Array = (starts[:, None] + np.arange(length)).ravel() % len(replay)
        rows[-len(self._unrated) :] = self._unrated
        self._unrated.clear()
        return rows

    @property
    def _parts(self) -> dict[str, Any]:
        """The graph comes before those that depend on its size."""
        return {
            "graph": self.graph,
            "by_graph": self._by_graph,
            "by_network": self._by_network,
            "rewards_ahead": self._rewards_ahead,
            "loops": self.loops,
        }

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()} | {
            "rollouts": dataclasses.asdict(self.rollouts),
            "finds": dataclasses.asdict(self._finds),
            "rng": self._rng.bit_generator.state,
            "starts": sorted(self._starts),
            "unrated": list(self._unrated),
            "rewards": self._rewards[: len(self._replay)],
            "novelty": (self._peak, self._lowest),
            "steps": (self.steps, self.graph_steps),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self.rollouts, self._rng.bit_generator.state = Rollouts(**state["rollouts"]), state["rng"]
        self._finds, self._unrated = Finds(**state["finds"]), list(state["unrated"])
        self._rewards[: len(state["rewards"])] = state["rewards"]
        self._starts = set(state.get("starts", ()))
        self._peak, self._lowest = state["novelty"]
        self.steps, self.graph_steps = state["steps"]

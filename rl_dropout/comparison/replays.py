"""Two final policies, played again: how often they agree, and a recording of both."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.loading import load_agent
from rl_dropout.config.tree import Config
from rl_dropout.envs.tasks import task_of
from rl_dropout.files import replacing
from rl_dropout.learning.types import Stream
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.training.environments import share_normalisation
from rl_dropout.training.evaluation import second_env
from rl_dropout.training.generators import Generators
from rl_dropout.training.loop import play
from rl_dropout.training.setup import world_and_agents
from rl_dropout.training.train import Result
from rl_dropout.training.worlds import GymWorld

MOST_STEPS = 500
MOST_REPLAYS = (
    3  # One for the agreement and two for the recording. A table has two, and no picture.
)
FRAMES, FILM_MILLISECONDS = 80, 6000
SIDE, GUTTER = (400, 300), 16  # Pixels: the room for each world, and between the two.


def steps_for(config: Config) -> int:
    """Of one replay."""
    return min(MOST_STEPS, config.monitoring.length_after(config.steps))


def _seed(run: StoredRun) -> int:
    return Stream.FRESH_EVALUATION.key(run.config.seed)


def _agent(run: StoredRun) -> Agent:
    saved = Result(RunFolder(run.folder).checkpoint, run.config, run.summary)
    return load_agent(saved).frozen(_seed(run))  # A Result brings the user's objects.


@contextlib.contextmanager
def _at_play(run: StoredRun, rendered: bool = False) -> Iterator[tuple[GymWorld, Agent]]:
    """In a world like the one that it was scored in."""
    config, seed = run.config.replace(device="cpu"), _seed(run)
    with contextlib.ExitStack() as closing:
        trained_in = world_and_agents([config], closing)[0].env
        task = task_of(closing.enter_context(second_env(config, trained_in, rendered)))
        closing.enter_context(Generators(task.env).seeded(seed))
        agent = _agent(run)
        share_normalisation(task.env, agent.encoder, keeps_learning=False)
        yield GymWorld(task, seed, config.exploration.action_masks), agent


def agreements(ours: StoredRun, theirs: StoredRun) -> list[bool]:
    """For each step that ours takes, whether theirs would have taken the same action there."""
    steps = steps_for(ours.config)
    if ours.rows_for(is_evaluated=True):  # No action changes the next row, so each plays alone.
        return list(np.equal(_actions(ours, steps), _actions(theirs, steps)))
    agreed: list[bool] = []
    with _at_play(ours) as (world, agent):
        other, is_over = _agent(theirs), True
        if not np.array_equal(agent.encoder.actions.rows, other.encoder.actions.rows):
            return []
        while len(agreed) < steps:
            if is_over:
                [sight] = world.reset()
                for each in (agent, other):
                    each.reset()
                    each.set_observation(*sight)
            action, _ = agent.choose(), other.choose()
            agreed.append(other.position.action == agent.position.action)
            other.commit_to(agent.position.action)
            [outcome] = world.step([action])
            other.observe(*outcome)
            step = agent.observe(*outcome)
            is_over = step.terminated or step.truncated
    return agreed


def _actions(run: StoredRun, steps: int) -> list[int]:
    with _at_play(run) as (world, agent):
        played = itertools.islice(play(world, [agent]), min(steps, world.task.rows))
        return [step.action for [step] in played]


def record(left: StoredRun, right: StoredRun, path: Path) -> None:
    """An episode of each, or its start, from the same state. The one that ends first waits."""
    lengths = [run.summary.get("greedy_episode_length", math.inf) for run in (left, right)]
    steps = steps_for(left.config)
    stride = math.ceil(min(steps, max(lengths)) / FRAMES)
    films = [_film(run, min(steps, 2 * FRAMES * stride), stride) for run in (left, right)]
    width, height = films[0][0].size
    frames = []
    for index in range(max(map(len, films))):
        frames.append(Image.new("RGB", (2 * width + GUTTER, height), "white"))
        for film, edge in zip(films, (0, width + GUTTER), strict=True):
            frames[-1].paste(film[min(index, len(film) - 1)], (edge, 0))
    # Paper shows only the first frame, so that is the last, which shows how things ended.
    durations = [1000] + [min(FILM_MILLISECONDS // len(frames), 300)] * len(frames)
    with replacing(path) as file:
        # kmax=0 makes no key frames, so a frame holds only what has moved.
        options = {"duration": durations, "quality": 50, "kmax": 0}
        frames[-1].save(file, "WEBP", save_all=True, append_images=frames, **options)


@contextlib.contextmanager
def _without_a_screen() -> Iterator[None]:
    """Gymnasium's worlds start all of pygame, which would look for a display and speakers."""
    unset = {"SDL_VIDEODRIVER", "SDL_AUDIODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT"} - os.environ.keys()
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _film(run: StoredRun, steps: int, stride: int) -> list[Image.Image]:
    frames = []
    with _without_a_screen(), _at_play(run, rendered=True) as (world, agent):
        from rl_dropout.envs.drawing import pixels  # pygame loads only when something is drawn.

        for count, [step] in enumerate(itertools.islice(play(world, [agent]), steps)):
            is_over = step.terminated or step.truncated
            if count % stride == 0 or is_over:
                frames.append(Image.fromarray(pixels(world.task.picture(SIDE))))
            if is_over:
                break
    return frames

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import QUICK

from rl_dropout import Agent, UserError

SPACE = spaces.Dict(x=spaces.Box(-9, 9, (2,)), kind=spaces.Discrete(3))


def new_agent():
    return Agent(SPACE, spaces.Discrete(2, start=1), **QUICK)


def episode(steps=30, **changes):
    rng = np.random.default_rng(0)
    return {
        "observations": {
            "x": rng.normal(size=(steps + 1, 2)),
            "kind": rng.integers(3, size=steps + 1),
        },
        "actions": rng.integers(1, 3, size=steps),
        "rewards": rng.normal(size=steps),
        "terminations": np.arange(steps) == steps - 1,
        "truncations": np.zeros(steps, bool),
    } | changes


def test_a_log_teaches_what_playing_it_would():
    played, told, log = new_agent(), new_agent(), episode()
    sights = [{"x": x, "kind": kind} for x, kind in zip(*log["observations"].values(), strict=True)]
    for _ in range(2):
        played.reset()
        log["actions"] = []
        for step, reward in enumerate(log["rewards"]):
            log["actions"].append(played.act(sights[step]))
            played.observe(reward, sights[step + 1], step == 29, False)
        told.learn_from([SimpleNamespace(**log) if told.steps else log | {"observations": sights}])
    assert told.steps == 60
    torch.testing.assert_close(
        told._controller.q.learner.state_dict(),
        played._controller.q.learner.state_dict(),
        rtol=0,
        atol=0,
    )


def test_a_late_reward_can_come_while_an_action_waits():
    agent, sight = new_agent(), {"x": [0, 0], "kind": 0}
    agent.act(sight)
    agent.learn_from([episode(1, terminations=[False], rewards=[5])])
    agent.observe(1, sight, True, False)
    assert agent._controller.trainer.replay.state_dict()["returns"].tolist() == [5, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "It has no rewards"),
        ({"rewards": [0]}, "31 observations, 30 actions, 1 rewards"),
        ({"rewards": [np.nan] * 30}, "reward of nan"),
        ({"actions": [0] * 30}, "action at step 0 is 0"),
        ({"truncations": [True] * 30}, "after its end at step 0"),
    ],
)
def test_a_bad_episode_is_named_and_nothing_is_learned(changes, message):
    agent = new_agent()
    with pytest.raises(UserError, match=f"Episode 1 .*{message}"):
        agent.learn_from([episode(), episode(**changes)])
    assert agent.steps == len(agent._controller.trainer.replay) == 0


@pytest.mark.parametrize("form", ["by step", "by choice", "a list of infos"])
def test_masks_are_read_in_any_form(form):
    dials, levers = np.int8([[1, 0], [0, 1], [1, 1]]), np.int8([[1, 1], [1, 0], [0, 1]])
    infos = {
        "by step": {"action_mask": np.hstack([dials, levers])},
        "by choice": {"action_mask": (dials, levers)},
        "a list of infos": [{"action_mask": each} for each in zip(dials, levers, strict=True)],
    }[form]
    agent = Agent(SPACE, spaces.MultiDiscrete([2, 2]), **QUICK)
    log = episode(2, actions=[[0, 0], [1, 0]], terminations=[False] * 2, truncations=[False, True])
    agent.learn_from([log | {"infos": infos}])
    legal = agent._controller.trainer.replay.steps_at(np.arange(2)).next_legal
    assert legal.tolist() == [[False, False, True, False], [False, True, False, True]]


def test_too_few_masks_and_parts_that_the_agent_never_saw_are_named():
    with pytest.raises(UserError, match="It has 30 masks"):
        new_agent().learn_from([episode(infos=[{"action_mask": [1, 1]}] * 30)])
    with pytest.raises(UserError, match="have the parts x, kind"):
        Agent(SPACE["x"], spaces.Discrete(2, start=1), **QUICK).learn_from([episode()])


def test_what_minari_loses_by_default_is_refused():
    episode_data = type("EpisodeData", (), {"__module__": "minari.dataset.episode_data"})
    episode = episode_data()
    vars(episode).update(observations=np.zeros((2, 32, 32, 3), np.uint8), actions=[0], infos=None)
    vars(episode).update(rewards=[0], terminations=[1], truncations=[0])
    agent = Agent(spaces.Box(0, 255, (32, 32, 3), np.uint8), spaces.Discrete(2))
    with pytest.raises(UserError, match="jpeg_encoding=False"):
        agent.learn_from([episode])
    assert agent.steps == 0

    episode.observations = np.zeros((2, 1), np.float32)
    agent = Agent(spaces.Box(0, 1, (1,)), spaces.Discrete(2))
    agent.learn_from([episode])  # Nothing shows yet that there are masks.
    agent.act(episode.observations[0])
    with pytest.raises(UserError, match="record_infos=True"):
        agent.act(episode.observations[0], mask=[0, 1])

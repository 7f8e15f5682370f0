"""Continuous and mixed actions, on a grid."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from support import compare, resume, train

import rl_dropout
from rl_dropout import Agent, UserError, load_agent
from rl_dropout.agent.logs import transitions_of

SEEN = Box(-1, 1, (2,))
HERE = np.array([0.5, -0.5], np.float32)
CAR = Dict({"gear": Discrete(3, start=1), "pedal": Box(-1, 1, (1,))})
MIXED = [
    Box(-2, 2, (1,)),
    Box(-1, 1, (), np.float64),
    Box(0, 1, (2, 2)),
    Box(0, 9, (2,), np.uint8),
    CAR,
    Tuple([Box(-1, 3, (2,)), Dict({"lights": MultiBinary(2), "way": MultiDiscrete([2, 3])})]),
]


class Aim(gymnasium.Env):
    """The best action is near the observation. The next one depends on the action taken."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.target = 0, self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        assert action in self.action_space
        miss = float(abs(action - self.target)[0])
        self.steps += 1
        self.target = np.sin(action + self.np_random.uniform(-9, 9, 1)).astype(np.float32)
        return self.target, -miss, False, self.steps == 30, {}


def aim(observation):
    return 0.9 * observation


def taken(agent, observation=HERE, **options):
    rng = np.random.default_rng(0)
    return [agent.decide(observation, 1.0, rng=rng, **options).action for _ in range(300)]


@pytest.mark.parametrize(
    ("space", "bins", "levels"),
    [
        (Box(-2, 2, (1,)), 5, [[-2, -1, 0, 1, 2]]),
        (Box(-1, 1, (1,)), 2, [[-1, 0, 1]]),
        (Box(-1, 5, (1,)), 3, [[-1, 0, 2, 5]]),
        (Box(-0.3, 0.6, (1,), np.float64), 4, [[-0.3, 0, 0.3, 0.6]]),
        (Box(10, 20, (2,)), [2, 3], [[10, 20], [10, 15, 20]]),
        (Box(0, 2, (1,), np.int64), 9, [[0, 1, 2]]),
        (Box(np.float32([0, 1]), np.float32([4, 1])), (), [[0, 2, 4], [1]]),
    ],
)
def test_the_grid_is_even_and_has_both_ends_and_zero(space, bins, levels):
    actions = np.array(taken(Agent(SEEN, space, action_bins=bins)))
    for found, expected in zip(actions.T, levels, strict=True):
        assert np.unique(found) == pytest.approx(expected)


@pytest.mark.parametrize("space", MIXED, ids=str)
def test_actions_are_the_environments_own(space):
    agent = Agent(SEEN, space, burn_in=10, learning_starts=10)
    for _ in range(40):
        assert agent.act(HERE) in space
        agent.observe(1.0, HERE, False, False)
    assert all(action in space for action in taken(agent))
    agent.save("agent.pt")
    assert str(load_agent("agent.pt").act(HERE)) == str(agent.act(HERE, explore=False))


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (Box(0, np.inf, (1,)), {}, "unbounded"),
        (Box(-np.finfo("f4").max, np.finfo("f4").max, (1,)), {}, "unbounded"),
        (Dict({"a": Box(-np.inf, 0, (1,))}), {}, "unbounded"),
        (Box(-1, 1, (1000, 1000)), {}, "4,096 combinations.*actor-critic"),
        (Box(-1, 1, (4,)), {"action_bins": 9}, "Lower action_bins"),
        (Box(-1, 1, (3,)), {"action_bins": [3, 5]}, "has 2 numbers.*3 continuous"),
        (Box(-1, 1, (1,)), {"action_bins": 1}, "at least 2"),
        (Text(3), {}, "not supported"),
    ],
)
def test_what_no_grid_can_cover_is_refused(space, settings, message):
    with pytest.raises(UserError, match=message):
        Agent(SEEN, space, **settings)


def test_it_learns_and_says_which_grid_it_took():
    run = rl_dropout.train(
        out="run",
        env=Aim,
        policy="epsilon-greedy",
        steps=5000,
        action_bins=5,
        gamma=0,
        progress=False,
    )
    assert "[-1, -0.5, 0, 0.5, 1]: 5 actions" in run.summary["action_grid"]
    agent = load_agent("run")
    assert [agent.act([x])[0] for x in (-0.95, 0, 0.5)] == [-1, 0, 0.5]
    with pytest.raises(UserError, match="action_bins"):
        train("other", env=Aim, init_from="run", action_bins=3)
    with pytest.raises(UserError, match=r"Box from \[-1.0\] to \[1.0\], and these are Box from"):
        Agent(Aim.observation_space, Box(-2, 2, (1,)), fixed=agent)


def test_a_study_names_its_grid(started):
    study = compare(policies=["greedy"], arms={"rule": {"fixed": aim}}, env=Aim, action_bins=3)
    assert "3 actions in all" in (study.folder / "report.md").read_text()


def test_a_fixed_action_is_not_rounded():
    for fixed in (lambda _: {"gear": 2, "pedal": [0.123]}, '{"gear": 2, "pedal": 0.123}'):
        agent = Agent(SEEN, CAR, fixed=fixed)
        for action in (agent.act(HERE), agent.decide(HERE).action):
            assert action in CAR and (action["gear"], action["pedal"]) == (2, np.float32(0.123))


@pytest.mark.parametrize("action", [1.5, np.nan, [0, 0], "up", None])
def test_a_rule_must_keep_within_the_space(action):
    with pytest.raises(UserError, match=r"the actions are \[-1.0\] to \[1.0\]"):
        Agent(SEEN, Box(-1, 1, (1,)), fixed=lambda _: action).act(HERE)


def test_a_rules_run_resumes_exactly_in_mid_episode(caplog):
    settings = {"env": Aim, "fixed": aim, "evaluation_steps": 0}
    whole = train("whole", steps=100, **settings).summary["average_reward"]
    train("halves", steps=47, **settings)
    assert resume("halves", steps=100, env=Aim, fixed=aim).summary["average_reward"] == whole
    assert -0.1 < whole < 0 and "another observation" not in caplog.text


def test_logged_actions_go_to_the_nearest_bin():
    pedals = np.array([[-0.7], [0.2], [0.8], [1.7]])
    episode = {
        "observations": [HERE] * 5,
        "actions": {"gear": np.array([1, 2, 3, 3]), "pedal": pedals},
        "rewards": [0] * 4,
        "terminations": [0] * 4,
        "truncations": [0] * 4,
    }
    agent = Agent(SEEN, CAR, action_bins=3)
    assert [step.action for step in transitions_of([episode], agent)[0][0]] == [0, 4, 8, 8]
    for misfit in (np.nan, 90):
        pedals[1] = misfit
        with pytest.raises(UserError, match="Its action at step 1"):
            agent.learn_from([episode])


@pytest.mark.parametrize(
    ("mask", "allowed"),
    [
        ({"pedal": None, "gear": np.int8([0, 1, 0])}, [3, 4, 5]),
        ({"gear": np.int8([0, 1, 0])}, [3, 4, 5]),
        ({"pedal": None, "gear": None}, range(9)),
        ([1, 0, 1], [0, 1, 2, 6, 7, 8]),
        ([1, 0, 0, 0, 1, 0, 0, 0, 1], [0, 4, 8]),
        (np.eye(3, dtype=bool), [0, 4, 8]),
    ],
)
def test_a_mask_is_over_options_or_whole_combinations(mask, allowed):
    chances = Agent(SEEN, CAR, action_bins=3).probabilities(HERE, mask)
    assert list(np.flatnonzero(chances)) == list(allowed)


def test_masks_of_switches_and_of_several_choices():
    space = Tuple([MultiBinary(2), Box(0, 1, (1,))])
    chances = Agent(SEEN, space, action_bins=2).probabilities(HERE, (np.int8([1, 2]), None))
    assert list(np.flatnonzero(chances)) == [4, 5, 6, 7]
    pairs = Agent(SEEN, MultiDiscrete([2, 3]))
    assert {tuple(each) for each in taken(pairs, mask=np.eye(2, 3))} == {(0, 0), (1, 1)}
    with pytest.raises(UserError, match=r"number \[2, 3\], or the 6 actions"):
        pairs.act(HERE, mask=[1, 1, 1, 1])
    with pytest.warns(UserWarning, match="as many options as combinations"):
        Agent(SEEN, MultiDiscrete([2, 2])).act(HERE, mask=[1, 0, 0, 1])


@pytest.mark.parametrize(
    ("space", "settings"),
    [(MIXED[0], {"history": 2}), (CAR, {"memory": True}), (MIXED[-1], {"history": 3})],
    ids=str,
)
def test_an_export_with_a_past_agrees_with_its_agent(space, settings):
    Agent(SEEN, space, **settings).export("agent.pt2")  # It is kept only if it does.
    assert torch.export.load("agent.pt2")


def test_an_export_gives_the_environments_own_actions():
    agent = Agent(SEEN, CAR, action_bins=3)
    agent.export("agent.onnx", mask="combinations")
    session = onnxruntime.InferenceSession("agent.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["rl_dropout"])
    assert about["outputs"] == ["q_values", "action.gear", "action.pedal"]
    mask = np.array([np.eye(9)[5], np.zeros(9)], bool)
    _, gear, pedal = session.run(None, {"observation": np.stack([HERE] * 2), "mask": mask})
    assert (gear.tolist(), pedal[0].tolist()) == ([2, 0], [1]) and np.isnan(pedal[1, 0])


def test_the_module_works_without_float64():
    agent = Agent(SEEN, CAR, memory=True)
    rows, before = torch.rand(5, 2), {"gear": torch.ones(5, dtype=int), "pedal": torch.ones(5, 1)}
    expected = agent.to_module()(rows, None, rows, before)

    class NoDoubles(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            assert getattr(result, "dtype", None) != torch.float64
            return result

    module = agent.to_module().float()
    with NoDoubles():
        found = module(rows, None, rows, before)
    torch.testing.assert_close(found, expected)

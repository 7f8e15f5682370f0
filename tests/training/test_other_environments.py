import shutil

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import ROOT, Toy, assert_same_run, resume, saved, train
from torch import nn

import rl_dropout
from rl_dropout import UserError
from rl_dropout.agent.encoding import Encoder, describe
from rl_dropout.learning.settings import Model
from rl_dropout.storage.logs import read_log

NESTED = spaces.Dict(
    a=spaces.Dict(b=spaces.Discrete(2, start=5), c=spaces.Box(0, 255, (2, 2), np.uint8)),
    d=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-1, 1, ())]),
)


def replay(folder):
    """Each row's first observation and action, the observation after it, and any ending."""
    state = saved(folder)["training"]["agent"]["replay"]
    length, terminated, before, actions, after = state["table"].T[:5]
    return state["frames"][before], actions, state["frames"][after], terminated & (length == 1)


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(-1, 1, (2, 3, 2), np.float64), (12,)),
        (spaces.Box(0, 900, (2,), np.int32), (2,)),
        (spaces.Discrete(4, start=-2), (4,)),
        (spaces.MultiDiscrete([[2, 3], [2, 2]], start=[[1, -1], [0, 7]]), (9,)),
        (NESTED, (9,)),
        (spaces.Box(0, 255, (1, 2), np.uint8), (1, 1, 2)),
        (spaces.Box(0, 255, (24, 16, 3), np.uint8), (3, 24, 16)),
        (spaces.Box(0, 255, (4, 12, 12), np.uint8), (4, 12, 12)),
    ],
)
def test_an_agent_learns_and_acts_in_any_space(space, shape):
    result = train(
        env=lambda: Toy(space, first_action=-5), gamma=0, update_every=1, policy="epsilon-greedy"
    )
    assert rl_dropout.load_agent(result).problem.input_shape == shape
    assert (replay(result)[0].dtype == np.uint8) == (len(shape) == 3 or space is NESTED)
    space.seed(0)
    assert rl_dropout.load_agent(result).act(space.sample()) == -3


def test_the_encoding_of_a_nested_observation():
    raw = {"a": {"b": 6, "c": np.array([[0, 51], [255, 0]])}, "d": ([1, 0], -0.5)}
    encoded = Encoder(describe(NESTED, spaces.Discrete(3)), Model(memory=False)).encode(raw)
    assert encoded == pytest.approx([0, 1, 0, 0.2, 1, 0, 1, 0, -0.5])


@pytest.mark.parametrize("policy", ["noisy", "bootstrap", "deep-thompson"])
def test_every_model_takes_images(policy):
    space = spaces.Box(0, 255, (5, 5, 3), np.uint8)
    result = train(env=lambda: Toy(space), policy=policy, steps=40)
    space.seed(0)
    assert rl_dropout.load_agent(result).q_values(space.sample()).std.min() > 0


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_the_replay_holds_true_last_states_from_a_reused_buffer(ending):
    buffer = np.zeros(3, np.float32)

    def reuse(env):
        buffer[:] = env.age / 8
        return {"observation": buffer}

    result = train(env=lambda: Toy(ending=ending, on_step=reuse), steps=14)
    before, _, after, terminated = replay(result)
    assert (8 * after[:, 0]).tolist() == [1, 2, 3, 4, 5, 6, 7] * 2
    assert (8 * before[1:7, 0]).tolist() == [1, 2, 3, 4, 5, 6]
    assert terminated.tolist() == ([False] * 6 + [ending == "terminated"]) * 2
    assert read_log(result.folder / "episodes.csv")["length"].tolist() == [7, 7]
    assert list(result.summary)[2] == "episode_return"


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ({"reward": np.nan}, "reward of nan"),
        ({"observation": np.array([0, np.inf, 0])}, "NaN or infinite"),
        ({"observation": np.zeros(4)}, r"shape \(4,\)"),
    ],
)
def test_a_broken_step_is_named_and_the_run_is_saved(outcome, message):
    with pytest.raises(UserError, match=message):
        train("run", env=lambda: Toy(on_step=lambda env: env.steps == 31 and outcome))
    assert saved("run")["step"] == 30


def test_what_cannot_be_an_environment_is_refused():
    shared = Toy()
    for env, message in [
        (shared, "function that makes a new environment"),
        (lambda: shared, "new environment on every call"),
        (lambda: Toy(spaces.Text(5)), "Text are not supported"),
    ]:
        with pytest.raises(UserError, match=message):
            train(env=env)


def test_the_best_weights_are_kept_beside_the_last():
    result = train(env="CartPole-v1", steps=650)
    evaluations = read_log(result.folder / "evaluations.csv")
    best = rl_dropout.load_agent(result.folder / "best.pt")
    score = evaluations["greedy_episode_return"][evaluations["step"] == best.steps]
    assert score == evaluations["greedy_episode_return"].max()
    assert rl_dropout.load_agent(result).steps == 650


def normalised_network(shape, actions):
    layers = nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(8, actions))


@pytest.mark.parametrize("policy", ["thompson", "greedy"])
def test_a_network_with_batch_norm(policy):
    settings = {"env": "CartPole-v1", "policy": policy, "network": normalised_network}
    train("whole", **settings)
    train("parts", **settings, steps=90)
    with pytest.raises(UserError, match="Pass it again from Python, as network="):
        resume("parts", steps=200)
    resume("parts", steps=200, network=normalised_network)
    assert_same_run("parts", "whole")
    state = saved("whole")
    updates = state["training"]["agent"]["learner"]["updates"]
    assert state["weights"]["network.1.num_batches_tracked"] == updates  # Acting moved nothing.
    values = rl_dropout.load_agent("whole", network=normalised_network).q_values(np.zeros(4))
    assert (values.std > 0).all() == (policy == "thompson")


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(4, 2), "no active dropout"),
        (nn.Linear(3, 2), r"must map \[rows, 4\] to \[rows, 2\]"),
    ],
)
def test_an_unfit_network_is_refused(network, message):
    with pytest.raises(UserError, match=message):
        train(env="CartPole-v1", network=network)


def test_the_general_config_solves_the_example_environment():
    shutil.copy(ROOT / "envs/own_env.py", ".")
    result = rl_dropout.train(env="own_env:Corridor-v0", steps=6000, progress=False, device="cpu")
    assert result.summary["greedy_episode_return"] > 0.9  # Random play earns 0.33.


def test_a_loaded_agent_sees_what_the_trained_one_saw():
    result = train(steps=30, burn_in=0, policy="greedy", learning_starts=100)
    env, agent = gymnasium.make(result.config.env), rl_dropout.load_agent(result)
    inputs, actions = replay(result)[:2]
    weights = saved(result)["weights"]
    assert env.observation_space.shape == (27,)
    for seen, action in zip(inputs, actions, strict=True):
        expected = torch.from_numpy(seen)
        for layer in range(3):
            weight, bias = (
                weights[f"network.layers.{layer}.{name}"] for name in ("weight", "bias")
            )
            expected = weight @ (expected.relu() if layer else expected) + bias
        assert agent.q_values(seen[:27]).mean == pytest.approx(expected.numpy(), abs=1e-5)
        assert agent.act(seen[:27]) == action


@pytest.mark.parametrize("observation", [{"stock": 1}, 3, np.zeros(2)])
def test_an_observation_without_a_part_is_refused(observation):
    space = spaces.Dict(stock=spaces.Discrete(2), price=spaces.Discrete(2))
    encoder = Encoder(describe(space, spaces.Discrete(3)), Model())
    with pytest.raises(UserError, match=r"must have the parts \[.*'price'"):
        encoder.encode(observation)

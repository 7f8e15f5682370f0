"""The winner, outside this package."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import QUICK, ROOT, Toy, train
from torch import nn

import rl_dropout
from rl_dropout import UserError
from rl_dropout.cli.export import main
from rl_dropout.learning.policies import POLICIES


def trained(space=None, **settings):
    env = Toy(space, first_action=4, on_step=lambda env: {"reward": 100.0 * env.age})
    agent = rl_dropout.Agent(env.observation_space, env.action_space, **QUICK | settings)
    observation, _ = env.reset(seed=0)
    for _ in range(40):
        observation, reward, *_ = env.step(agent.act(observation))
        agent.observe(reward, observation, False, False)
    return agent


@pytest.mark.parametrize("policy", POLICIES)
def test_the_module_has_the_live_values_of_every_policy(policy):
    agent, rows = trained(policy=policy), np.float32(np.random.default_rng(0).normal(size=(5, 3)))
    values, actions = agent.to_module()(torch.from_numpy(rows))
    expected = np.array([agent.q_values(row).mean for row in rows])
    np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-3)
    assert actions.tolist() == [agent.act(row, explore=False) for row in rows]


def network(shape, n_actions):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Linear(8, n_actions))


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Discrete(70, start=-3), {"policy": "bootstrap"}),
        (spaces.Box(0, 9, (6, 5, 3), np.uint8), {"policy": "deep-thompson"}),
        (spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1, ())]), {"memory": True}),
        (None, {"policy": "deep-thompson", "network": network, "train_all_members": False}),
    ],
)
def test_an_export_passes_its_own_check(space, settings):
    trained(space, **settings).export("agent.pt2", mask=True)
    assert "mask" in torch.export.load("agent.pt2").graph_signature.user_inputs


SERVER = """
import json, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("agent.onnx")
rows = {"seen": numpy.float32([[0.5], [-1]]), "action_mask": numpy.float32([[1, 0, 0], [0, 1, 0]])}
assert "rl_dropout" not in sys.modules and "torch" not in sys.modules
print(json.dumps([output.tolist() for output in session.run(["q_values", "action"], rows)]))
"""


def test_an_onnx_file_runs_without_this_package():
    space = spaces.Dict(seen=spaces.Box(-1, 1, (1,)), action_mask=spaces.Box(1, 1, (3,)))
    agent = trained(space, policy="deep-thompson")
    agent.export("agent.onnx")
    values, actions = json.loads(subprocess.check_output([sys.executable, "-c", SERVER]))
    assert actions == [4, 5]
    expected = agent.q_values({"seen": [0.5], "action_mask": [1, 0, 0]}).mean
    assert values[0] == pytest.approx(expected, rel=1e-3)


def test_the_command_exports_a_run_of_format_1():
    assert main([str(ROOT / "tests/fixtures/format-1/run"), "out/agent.pt2"]) == 0
    assert Path("out/agent.pt2").stat().st_size
    assert main([str(train(steps=1).folder), "agent.zip"]) == 2


class Mixing(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs - inputs.mean(dim=0))


class Branching(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs if inputs.sum() > 0 else -inputs)


@pytest.mark.parametrize(
    ("kind", "message"), [(Mixing, "was not kept"), (Branching, "cannot export")]
)
def test_what_would_be_wrong_is_refused(kind, message):
    with pytest.raises(UserError, match=message):
        trained(policy="greedy", network=kind(3, 3)).export("agent.pt2")
    assert not Path("agent.pt2").exists()


def served(path, **inputs):
    """The actions that an exported file gives, for the parts of a Dict and any mask."""
    mask = {"mask": inputs.pop("legal")} if "legal" in inputs else {}
    if path.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        batches = [*inputs.values(), *mask.values()]
        names = [each.name for each in session.get_inputs()]
        return session.run(["action"], dict(zip(names, batches, strict=True)))[0].tolist()
    observation, mask = ({k: torch.tensor(v) for k, v in each.items()} for each in (inputs, mask))
    return torch.export.load(path).module()(observation=observation, **mask)[1].tolist()


@pytest.mark.parametrize("path", ["agent.onnx", "agent.pt2"])
def test_a_file_takes_any_keys_holds_no_paths_and_gives_no_action_for_a_bad_row(path):
    box = spaces.Box(0, 1, (2,))
    space = spaces.Dict({"driver's age": box, "mask": box, "view": spaces.Discrete(3)})
    rl_dropout.Agent(space, spaces.Discrete(3), **QUICK).export(path, mask=True)
    for package in (rl_dropout, torch):
        assert str(Path(package.__file__).parent).encode() not in Path(path).read_bytes()

    rows = {"driver's age": np.ones((5, 2), np.float32), "mask": np.ones((5, 2), np.float32)}
    rows |= {"view": np.array([0, 0, 0, 3, 0]), "legal": np.tile([False, False, True], (5, 1))}
    rows["mask"][1, 0], rows["mask"][2, 1], rows["legal"][4] = np.nan, np.inf, False
    assert served(path, **rows) == [2, -1, -1, -1, -1]
    with pytest.raises(Exception, match=r"(?i)expected"):
        served(path, **rows | {"mask": np.ones((5, 3), np.float32)})

"""Without a GPU, torch's `lazy` device computes real values, and `meta` refuses to be read."""

import re
from collections import Counter

import numpy as np
import pytest
import torch
from support import (
    KINDS,
    MODERN,
    assert_same_state,
    config_of,
    filled_replay,
    make_model,
    resume,
    train,
    transitions,
)
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from rl_dropout import Config, Policy, UserError, load_agent
from rl_dropout.agent.building import runner_for
from rl_dropout.cli.train import main
from rl_dropout.learning import devices
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.build import make_learner, make_q_function, make_trainer
from rl_dropout.learning.devices import pack, place, unpack
from rl_dropout.learning.learners.reference import TorchLearner
from rl_dropout.learning.learners.whitening import REFIT_EVERY, Whitening, layers_of
from rl_dropout.learning.policies import POLICIES
from rl_dropout.learning.types import Problem
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import Failure

CPU, META, PROBLEM = torch.device("cpu"), torch.device("meta"), Problem((4,), 2)


def trained_on(device, kind, after_step=lambda: None):
    config = Config().replace(hidden=[8, 8], members=3, **MODERN)
    learner = make_learner(make_model(config, kind, PROBLEM), device, "torch")
    replay = filled_replay(PROBLEM, config, masked=True)
    for draw in range(2):
        learner.update(replay.sample(draw), draw)
        after_step()
    return learner, replay


@pytest.mark.parametrize("kind", KINDS)
def test_another_device_computes_the_same_with_no_stray_cpu_tensor(kind, lazy_device):
    learner, _ = trained_on(lazy_device, kind, torch._lazy.mark_step)
    reference, _ = trained_on(CPU, kind)
    assert {parameter.device.type for parameter in learner.model.parameters()} == {"lazy"}
    assert_same_state(learner, reference)
    observation = np.ones(4, np.float32)
    ours, theirs = (x.values(observation, 5, 3) for x in (learner, reference))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_another_device_whitens_alike(lazy_device):
    def whitened(device):
        whitening = Whitening()
        for updates in (REFIT_EVERY, REFIT_EVERY + 1):
            gradient = (torch.arange(12.0).reshape(3, 4) ** 2).to(device)
            whitening.apply(layers_of({"layer.weight": gradient}), updates)
            whitening.load_state_dict(whitening.state_dict(), gradient)
        return gradient.cpu()

    torch.testing.assert_close(whitened(lazy_device), whitened(CPU), rtol=1e-3, atol=1e-2)


def test_images_travel_as_bytes_beside_the_rest():
    tensors = [torch.arange(7, dtype=torch.uint8), torch.tensor([[3, 1]]), torch.tensor([True])]
    tensors += [torch.tensor([0.1]), torch.ones(0, 2, dtype=torch.bool)]
    packed, places = pack(tensors)
    assert (packed.dtype, len(packed)) == (torch.uint8, 8 + 4 * 4)
    torch.testing.assert_close(unpack(packed, places, tensors), tensors, rtol=0, atol=0)


class Transfers(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        source = getattr(args[0], "device", None) if args else None
        move = source, (kwargs or {}).get("device")
        self.counts["uploads"] += move == (CPU, META)
        if move == (META, CPU):
            self.counts["reads"] += 1
            return torch.zeros(args[0].shape)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("policy", [name for name in POLICIES if "linear" not in name])
def test_a_step_makes_two_uploads_and_one_read(policy):
    settings = {"burn_in": 0, "learning_starts": 0, "update_every": 1, "scale_rewards": False}
    settings |= {"epsilon_start": 0, "epsilon_end": 0, "hidden": [8], "batch_size": 4}
    config = config_of(env="any", policy=policy, **settings)
    learner = make_learner(make_model(config, POLICIES[policy].q_model, PROBLEM), META, "torch")
    q = make_q_function(learner)
    runner, trainer = runner_for(config, q, seed=0, burn_in=0), make_trainer(q)
    with Transfers() as transfers:  # Any other read of a value would raise.
        for step, transition in enumerate(transitions(PROBLEM, 3, masked=True)):
            runner.act(transition.observation, None, step)
            trainer.observe(transition)
    assert (learner.updates, transfers.counts) == (3, {"uploads": 6, "reads": 3})


@pytest.mark.parametrize(
    ("shape", "hidden", "expected"),
    [
        ((4,), [64, 64], ("cpu", "")),
        ((4,), [1024, 1024], ("cuda", "a large network")),
        ((1, 8, 8), [8], ("cuda", "images")),
    ],
)
def test_auto_takes_a_gpu_only_where_it_should_help(shape, hidden, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "why_unusable", lambda _: "")
    model = make_model(Config().replace(hidden=hidden), "plain", Problem(shape, 2))
    assert (place(model, "auto", "auto").type, devices.need_for_gpu(model)) == expected


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_gpu_that_this_build_cannot_use_is_not_taken(monkeypatch, caplog):
    model = make_model(Config(), "plain", Problem((1, 8, 8), 2))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", failing(RuntimeError("CUDA error: no kernel image\nMore")))
    cause = f"torch {torch.__version__} cannot use cuda here: CUDA error: no kernel image"
    assert place(model, "auto", "auto") == CPU
    assert f"takes the CPU, as {cause}" in caplog.text
    with pytest.raises(UserError, match=f"{re.escape(cause)}.*--device cpu"):
        place(model, "cuda", "auto")
    monkeypatch.setattr(torch, "ones", failing(RuntimeError("CUDA error: out of memory")))
    with pytest.raises(RuntimeError, match="out of memory"):
        place(model, "auto", "auto")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)"),
    ],
)
def test_a_full_gpu_gets_a_line_in_training_in_loading_and_in_a_study(error, monkeypatch, capsys):
    line = "The GPU is out of memory. Run less on it at once, or use --device cpu."
    train("run", env="CartPole-v1", backend="torch", steps=5)
    monkeypatch.setattr(TorchLearner, "update", failing(error))
    assert main(["--resume", "run", "--steps", "50"]) == 2
    assert capsys.readouterr().err == f"error: {line}\n"
    monkeypatch.setattr(TorchLearner, "__init__", failing(error))
    with pytest.raises(UserError, match=line):
        load_agent("run")
    assert Failure.of(error).cause == line


def test_a_users_tensors_come_back_on_their_device_if_it_is_there(lazy_device, monkeypatch):
    seen = []

    class Keeping:
        kept = ()

        def start_episode(self):
            seen.extend((tensor.device.type, tensor.item()) for tensor in self.kept)
            self.kept = [torch.tensor(3.0).to(lazy_device)]

    class OwnPolicy(Keeping, Policy):
        def act(self, q, step, rng):
            return 0

        def state_dict(self):
            return {"kept": self.kept}

    class OwnBonus(Keeping, Bonus):
        def rewards(self, observations, actions, next_observations):
            return np.zeros(len(actions))

    own = {"policy": OwnPolicy, "bonus": OwnBonus}
    train("run", env="CartPole-v1", steps=5, evaluation_steps=0, **own)
    resume("run", steps=15, **own)
    assert seen == [("lazy", 3)] * 2
    assert load_agent("run", **own)._controller.runner.policy.kept[0].device == CPU
    monkeypatch.setattr(checkpoint, "why_unusable", lambda _: "It is gone")
    assert load_agent("run", device="auto", **own)._controller.runner.policy.kept[0].device == CPU


def test_a_recurrent_layer_learns_in_training_mode_without_its_noise():
    modes = []

    class Recurrent(nn.GRU):
        def forward(self, inputs):
            modes.append((torch.is_grad_enabled(), self.training, self.dropout))
            return super().forward(inputs[None])[0][0]

    config = Config().replace(network=Recurrent(4, 2, num_layers=2, dropout=0.5))
    learner = make_learner(make_model(config, "plain", PROBLEM), CPU, "torch")
    learner.update(filled_replay(PROBLEM, config).sample(0), 0)
    assert modes[-2:] == [(False, False, 0.5), (True, True, 0)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_computes_the_same_and_never_waits_in_an_update(kind):
    learner, replay = trained_on(torch.device("cuda"), kind)
    assert_same_state(learner, trained_on(CPU, kind)[0])
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.update(replay.sample(9), 9)
    finally:
        torch.cuda.set_sync_debug_mode("default")

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import make_model
from torch.utils._python_dispatch import TorchDispatchMode

from rl_dropout import Config
from rl_dropout.agents.learners.compiled import CompiledLearner
from rl_dropout.agents.learners.reference import TorchLearner, td_loss, td_targets
from rl_dropout.agents.replay import Problem, Replay, Transition
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN, apply_dropout, mask_keys
from rl_dropout.kernels.matmul import matmul

CPU = torch.device("cpu")
KINDS = ["plain", "dropout", "noisy", "ensemble", "pool"]
MODERN = {"optimizer": "adam", "target_update_every": 2, "double_q": True, "max_grad_norm": 0.5}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def transitions(problem, count=40, one_hot=False):
    rng, [size] = np.random.default_rng(0), problem.input_shape
    for _ in range(count):
        pair = np.eye(size)[rng.integers(size, size=2)] if one_hot else rng.normal(size=(2, size))
        before, after = pair.astype(np.float32)
        action, reward = int(rng.integers(problem.n_actions)), float(rng.normal())
        yield Transition(before, action, reward, after, bool(rng.random() < 0.3), False, {})


def filled_replay(problem, config, device=CPU, one_hot=False):
    replay = Replay(problem, config.replace(replay_size=40).learning, 0, device)
    for transition in transitions(problem, one_hot=one_hot):
        replay.add(transition)
    return replay


def both_learners(config, kind, problem):
    model = make_model(config, kind, problem)
    compiled = CompiledLearner(copy.deepcopy(model), problem, config.learning)
    return TorchLearner(model, config.learning, CPU), compiled


def assert_same_state(ours, theirs):
    ours, theirs = ours.state_dict(), theirs.state_dict()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-6)


@given(
    kind=st.sampled_from(["plain", "dropout", "pool"]),
    inputs=st.sampled_from([1, 7, 59, 100]),
    actions=st.integers(1, 10),
    one_hot=st.booleans(),
    settings=st.fixed_dictionaries({
        "hidden": st.lists(st.integers(1, 60), min_size=1, max_size=3),
        "dropout_layers": st.sampled_from(["first", "last", "all"]),
        "sample_targets": st.booleans(),
        "batch_size": st.sampled_from([1, 5, 64]),
        "loss": st.sampled_from(["squared", "huber"]),
        "max_grad_norm": st.sampled_from([0, 0.3]),
        "target_update_every": st.sampled_from([0, 2]),
        "double_q": st.booleans(),
        "weight_decay": st.sampled_from([0, 0.1]),
    }),
)  # fmt: skip
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.02), ("adam", 0.001)])
def test_the_compiled_update_equals_the_torch_update(
    optimizer, rate, kind, inputs, actions, one_hot, settings
):
    config = Config().replace(optimizer=optimizer, learning_rate=rate, **settings)
    problem = Problem((inputs,), actions)
    replay = filled_replay(problem, config, one_hot=one_hot)
    reference, compiled = both_learners(config, kind, problem)
    before = reference.state_dict()["weights"]
    for draw in range(5):
        reference.update(replay, draw)
        compiled.update(replay, draw)
    assert_same_state(compiled, reference)
    assert any(not torch.equal(v, before[k]) for k, v in compiled.state_dict()["weights"].items())
    for draw, count in ((MEAN, 1), (7, 1), (7, 6)):
        ours, theirs = (x.values(replay.arrays[0][0], draw, count) for x in (compiled, reference))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["dropout", "pool"])
@pytest.mark.parametrize("saver", [0, 1])
def test_either_learner_continues_from_the_other(kind, saver):
    config, problem = Config().replace(**MODERN), Problem((9,), 3)
    replay, first = filled_replay(problem, config), both_learners(config, kind, problem)[saver]
    second = both_learners(config, kind, problem)[1 - saver]
    for draw in range(3):
        first.update(replay, draw)
    second.load_state_dict(first.state_dict())
    for learner in (first, second):
        learner.update(replay, 3)
    assert_same_state(second, first)


def test_the_paper_update_by_hand():
    config, problem = Config().replace(hidden=[1]), Problem((1,), 2)
    replay = Replay(problem, config.learning, 0, CPU)
    replay.add(Transition(np.float32([1]), 0, 1.0, np.float32([2]), False, True, {}))
    start = {"0.weight": [[1.0]], "0.bias": [0.0], "1.weight": [[2.0], [3.0]], "1.bias": [0.0, 0.0]}
    start = {f"network.layers.{name}": torch.tensor(value) for name, value in start.items()}
    error, decay = 2 - (1 + 0.7 * 6), 0.01 / 64  # Truncation does not stop the bootstrap.
    gradients = [[[2 * error + decay]], [2 * error], [[error + 2 * decay], [3 * decay]], [error, 0]]
    for learner in both_learners(config, "plain", problem):
        learner.load_state_dict(learner.state_dict() | {"weights": start, "target": start})
        learner.update(replay, 0)
        assert learner.take_loss() == pytest.approx(error**2 / 2)
        for (name, value), gradient in zip(start.items(), gradients, strict=True):
            expected = value - 0.001 * torch.tensor(gradient)
            updated = learner.state_dict()["weights"][name]
            torch.testing.assert_close(updated, expected, rtol=0, atol=2e-7)


def test_td_maths():
    values, ranking = torch.tensor([[1.0, 4], [1, 4]]), torch.tensor([[9.0, 0], [0, 9]])
    rewards, terminated = torch.tensor([1.0, 2]), torch.tensor([False, True])
    assert td_targets(rewards, terminated, values, values, 0.5).tolist() == [3, 2]
    assert td_targets(rewards, terminated, values, ranking, 0.5).tolist() == [1.5, 2]
    assert td_loss(torch.tensor([3.0]), torch.zeros(1), "squared") == 4.5
    assert td_loss(torch.tensor([3.0]), torch.zeros(1), "huber") == 2.5


def test_the_paper_network_starts_as_published():
    weights = make_model(Config(), "dropout", Problem((59,), 5)).network.layers
    assert [tuple(layer.weight.shape) for layer in weights] == [(50, 59), (50, 50), (5, 50)]
    assert weights[0].weight.std().item() == pytest.approx(59**-0.5, rel=0.05)
    assert [layer.bias.unique().item() for layer in weights] == pytest.approx([0.1, 0.1, 0])


def test_masks_drop_the_right_share_independently():
    masks = np.ones((2, 4000, 50), np.float32)
    for layer, mask in enumerate(masks):
        apply_dropout(mask, mask_keys(derive(1, 2), 4000, 0, 0), layer, 0.2)
    assert set(masks.ravel()) == {0, 1.25}
    assert (masks == 0).mean() == pytest.approx(0.2, abs=0.003)
    assert np.abs(np.corrcoef(np.hstack(masks).T) - np.eye(100)).max() < 0.08


@given(st.integers(1, 5), st.integers(1, 70), st.integers(1, 16))
def test_matmul_equals_numpy(row_tiles, depth, vectors):
    rng = np.random.default_rng(depth)
    left = rng.standard_normal((depth, 4 * row_tiles), np.float32).T
    right = rng.standard_normal((depth, 8 * vectors), np.float32)
    out = np.empty((len(left), 8 * vectors), np.float32)
    matmul(left, right, out, depth)
    np.testing.assert_allclose(out, left @ right, atol=1e-4)


@pytest.mark.parametrize("eviction", ["oldest", "random"])
def test_a_full_replay_evicts_as_set(eviction):
    problem = Problem((1,), 1)
    learning = Config().replace(replay_size=200, replay_eviction=eviction).learning
    replay = Replay(problem, learning, 0, CPU)
    for step, transition in enumerate(transitions(problem, 400)):
        replay.add(transition._replace(reward=float(step)))
    survivors = (replay.arrays[2] < 200).mean()
    assert len(replay) == 200
    assert survivors == (0 if eviction == "oldest" else pytest.approx(1 / np.e, abs=0.07))


def trained_on(device, kind, after_step=lambda: None):
    config, problem = Config().replace(hidden=[8, 8], members=3, **MODERN), Problem((4,), 2)
    learner = TorchLearner(make_model(config, kind, problem), config.learning, device)
    replay = filled_replay(problem, config, device)
    for draw in range(2):
        learner.update(replay, draw)
        after_step()
    return learner, replay


@pytest.fixture(scope="session")
def lazy_device():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return torch.device("lazy")


@pytest.mark.parametrize("kind", KINDS)
def test_another_device_computes_the_same_with_no_stray_cpu_tensor(kind, lazy_device):
    learner, replay = trained_on(lazy_device, kind, torch._lazy.mark_step)
    reference, _ = trained_on(CPU, kind)
    assert {tensor.device.type for tensor in [*replay.columns, *learner.model.parameters()]} == {
        "lazy"
    }
    assert_same_state(learner, reference)
    observation = np.ones(4, np.float32)
    ours, theirs = (x.values(observation, 5, 3) for x in (learner, reference))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_never_waits_for_the_device(kind):
    learner, _ = trained_on(torch.device("meta"), kind)  # Reading any value here would raise.
    assert learner.updates == 2
    with pytest.raises(RuntimeError, match="meta"):
        learner.take_loss()


def test_acting_reads_from_the_device_once():
    learner, _ = trained_on(torch.device("meta"), "dropout")
    reads = Counter()

    class CountingReads(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if (kwargs or {}).get("device") == CPU and getattr(args[0], "is_meta", False):
                reads[function] += 1
                return torch.zeros(args[0].shape)
            return function(*args, **(kwargs or {}))

    with CountingReads():
        learner.values(np.ones(4, np.float32), 1, 1)
    assert reads.total() == 1


@needs_cuda
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_computes_the_same_and_never_waits_in_an_update(kind):
    learner, replay = trained_on(torch.device("cuda"), kind)
    assert_same_state(learner, trained_on(CPU, kind)[0])
    torch.cuda.set_sync_debug_mode("error")
    try:
        replay.add(next(transitions(Problem((4,), 2))))
        learner.update(replay, 9)
    finally:
        torch.cuda.set_sync_debug_mode("default")

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import COMPILED_KINDS, KINDS, MODERN, assert_same_state, filled_replay, make_model

from rl_dropout import Config
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN, PREDICTION, TARGET
from rl_dropout.learning.build import make_learner
from rl_dropout.learning.learners.protocol import multiply
from rl_dropout.learning.learners.reference import best_next_values, td_loss
from rl_dropout.learning.learners.whitening import REFIT_EVERY
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.types import Problem, Transition


def both_learners(config, kind, problem):
    model = make_model(config.replace(noisy_per_row=False), kind, problem)
    cpu = torch.device("cpu")
    return make_learner(copy.deepcopy(model), cpu, "torch"), make_learner(model, cpu, "compiled")


def update(learner, replay, draw):
    learner.update(replay.sample(draw), draw)


@given(
    inputs=st.sampled_from([1, 7, 59, 100]),
    actions=st.integers(1, 10),
    data=st.fixed_dictionaries({"one_hot": st.booleans(), "masked": st.booleans()}),
    settings=st.fixed_dictionaries({
        "hidden": st.lists(st.integers(5, 60), min_size=1, max_size=3),
        "layer_norm": st.booleans(),
        "n_step": st.sampled_from([1, 3]),
        "members": st.sampled_from([2, 5]),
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
@pytest.mark.parametrize("kind", COMPILED_KINDS)
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.002), ("adam", 0.001)])
def test_the_compiled_update_equals_the_torch_update(
    optimizer, rate, kind, inputs, actions, data, settings
):
    config = Config().replace(optimizer=optimizer, learning_rate=rate, **settings)
    problem = Problem((inputs,), actions)
    replay = filled_replay(problem, config, **data)
    reference, compiled = both_learners(config, kind, problem)
    before = reference.state_dict()["weights"]
    for draw in range(5):
        update(reference, replay, draw)
        update(compiled, replay, draw)
    assert_same_state(compiled, reference)
    assert any(not torch.equal(v, before[k]) for k, v in compiled.state_dict()["weights"].items())
    seen = np.eye(inputs, dtype=np.float32)[-1] + (0 if data["one_hot"] else 0.5)
    for draw, count in ((MEAN, 1), (7, 1), (7, 6)):
        ours, theirs = (learner.values(seen, draw, count) for learner in (compiled, reference))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", COMPILED_KINDS)
@pytest.mark.parametrize("saver", [0, 1])
def test_either_learner_continues_from_the_other(kind, saver):
    config, problem = Config().replace(**MODERN), Problem((9,), 3)
    replay, first = filled_replay(problem, config), both_learners(config, kind, problem)[saver]
    second = both_learners(config.replace(), kind, problem)[1 - saver]
    for draw in range(3):
        update(first, replay, draw)
    second.load_state_dict(first.state_dict())
    for learner in (first, second):
        update(learner, replay, 3)
    assert_same_state(second, first)


@pytest.mark.parametrize("kind", COMPILED_KINDS)
def test_both_learners_whiten_alike_and_continue_from_each_other(kind):
    config = Config().replace(**MODERN | {"optimizer": "whitened-adam", "hidden": [12, 12]})
    replay = filled_replay(problem := Problem((9,), 3), config)
    reference, compiled = both_learners(config, kind, problem)
    plain = both_learners(config.replace(optimizer="adam"), kind, problem)[1]
    for draw in range(REFIT_EVERY - 3):
        update(compiled, replay, draw)
    for learner in (reference, plain):
        learner.load_state_dict(compiled.state_dict())
    for draw in range(6):
        for learner in (reference, compiled, plain):
            update(learner, replay, draw)
    ours, theirs, unwhitened = (each.state_dict() for each in (compiled, reference, plain))
    assert len(ours["whitening"]["factors"]) >= 3
    torch.testing.assert_close(ours["weights"], theirs["weights"], rtol=1e-4, atol=1e-5)
    gaps = [ours["weights"][name] - each for name, each in unwhitened["weights"].items()]
    assert max(gap.abs().max() for gap in gaps) > 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_rescaling_multiplies_what_was_learned(kind):
    config = Config().replace(prior_scale=0, **MODERN)
    for backend in ("torch", "auto"):
        learner = make_learner(
            make_model(config, kind, Problem((4,), 3)), torch.device("cpu"), backend
        )
        before = learner.values(np.ones(4, np.float32), 5, 2)
        multiply(
            learner, [*learner.model.output_parameters(), *learner.model.prior_parameters()], 0.25
        )
        assert learner.values(np.ones(4, np.float32), 5, 2) == pytest.approx(before / 4)


def test_a_subclass_is_never_replaced_by_its_parents_compiled_form():
    class Doubled(type(make_model(Config(), "dropout", Problem((4,), 2)))):
        def forward(self, inputs, noise):
            return 2 * super().forward(inputs, noise)

    model = make_model(Config(), Doubled, Problem((4,), 2))
    assert make_learner(model, torch.device("cpu"), "auto").backend == "torch"


def one_update(config, kind, start):
    """Each learner's loss and weights, after the step 1 → 2, which takes action 0 and pays 1."""
    problem = Problem((1,), 2)
    replay = Replay(problem, config.learning, 0)
    replay.add(Transition(np.float32([1]), 0, 1.0, np.float32([2]), False, True, {}))
    start = {name: torch.tensor(value, dtype=torch.float32) for name, value in start.items()}
    for learner in both_learners(config, kind, problem):
        learner.load_state_dict(learner.state_dict() | {"weights": start, "target": start})
        update(learner, replay, 0)
        weights = learner.state_dict()["weights"]
        rate = config.learning.learning_rate
        slopes = {name: ((start[name] - weights[name]) / rate).flatten().tolist() for name in start}
        yield learner.take_loss(), slopes


BY_HAND = Config().replace(hidden=[1], learning_rate=0.125, weight_decay=0, members=2, gamma=0.5)


def test_the_paper_update_by_hand():
    start = {"0.weight": [[1]], "0.bias": [0], "1.weight": [[2], [3]], "1.bias": [0, 0]}
    start = {f"network.layers.{name}": value for name, value in start.items()}
    error, decay = 2 - (1 + 0.7 * 6), 0.01 / 64  # Truncation does not stop the bootstrap.
    gradients = [[2 * error + decay], [2 * error], [error + 2 * decay, 3 * decay], [error, 0]]
    for loss, slopes in one_update(Config().replace(hidden=[1], learning_rate=0.5), "plain", start):
        assert loss == pytest.approx(error**2 / 2)
        assert list(slopes.values()) == [pytest.approx(each, abs=1e-5) for each in gradients]


ENSEMBLE = {
    "network.weights.0": [[[1], [2]]],  # Hidden: 1 and 2 now, and 2 and 4 next.
    "network.biases.0": [[[0]], [[0]]],
    "network.weights.1": [[[2], [3]], [[1], [-1]]],
    "network.biases.1": [[[0], [0]], [[0], [0]]],
    "prior.weights.0": [[[0], [0]]],
    "prior.biases.0": [[[0]], [[0]]],
    "prior.weights.1": [[[0], [0]], [[0], [0]]],
    "prior.biases.1": [[[1], [0]], [[0], [10]]],  # So the second member's best action is 1.
}


def test_the_ensemble_update_by_hand():
    # Predictions are 2 + 1 and 2 + 0. Targets are 1 + max(5, 6) / 2 and 1 + max(4, 6) / 2.
    for loss, slopes in one_update(BY_HAND, "ensemble", ENSEMBLE):
        assert loss == (1 / 2 + 4 / 2) / 2
        assert slopes["network.biases.1"] == [-1, 0, -2, 0]
        assert slopes["network.weights.1"] == [-1, 0, -4, 0]
        assert slopes["network.weights.0"] == slopes["network.biases.0"] == [-2, -2]
        assert not any(slopes["prior.biases.1"])


def test_each_member_is_clipped_alone():
    # The members' gradients have the norms √10 and √28.
    for _, slopes in one_update(BY_HAND.replace(max_grad_norm=4), "ensemble", ENSEMBLE):
        assert slopes["network.biases.1"] == pytest.approx([-1, 0, -2 * 4 / 28**0.5, 0])


def test_the_update_of_a_pool_that_trains_every_member_by_hand():
    config = BY_HAND.replace(hidden=[4], dropout=0.5, prior_scale=0)
    model = make_model(config, "heads", Problem((1,), 2))
    start = {name: value.tolist() for name, value in model.state_dict().items()}
    layers = {
        "0.weight": [[1]] * 4,
        "0.bias": [0] * 4,
        "1.weight": [[1] * 4, [2] * 4],
        "1.bias": [0, 0],
    }
    start |= {f"network.layers.{name}": value for name, value in layers.items()}
    # A member whose mask sums to m predicts m, and its target is 1 + 4m / 2.
    masks = model.masks.numpy()
    errors = -1 - masks.sum(axis=1)
    assert (masks[0] != masks[1]).any()
    for loss, slopes in one_update(config, "heads", start):
        assert loss == pytest.approx(np.mean(errors**2 / 2))
        assert slopes["network.layers.1.bias"] == [errors.sum(), 0]
        assert slopes["network.layers.1.weight"] == [*(errors @ masks), 0, 0, 0, 0]
        assert slopes["network.layers.0.weight"] == list(errors @ masks)


def test_the_noisy_update_by_hand():
    start = {"0.weight": [[1]], "0.bias": [5], "1.weight": [[2], [30]], "1.bias": [0, 0]}
    start |= {"0.weight_sigma": [[0.5]], "0.bias_sigma": [0], "1.weight_sigma": [[0], [0]]}
    start = {f"layers.{name}": v for name, v in (start | {"1.bias_sigma": [0.25, 0]}).items()}
    model = make_model(BY_HAND.replace(noisy_per_row=False), "noisy", Problem((1,), 2))
    [[a, b, c, d, _]], [[later_a, later_b, *_]] = (
        model.draw_noise(derive(0, purpose), 1) for purpose in (PREDICTION, TARGET)
    )
    hidden = 1 + 0.5 * a * b + 5
    error = 2 * hidden + 0.25 * d - (1 + 0.5 * 30 * (2 * (1 + 0.5 * later_a * later_b) + 5))
    expected = {"0.weight": [2], "0.weight_sigma": [2 * a * b], "0.bias_sigma": [2 * b]}
    expected |= {"1.weight": [hidden, 0], "1.weight_sigma": [hidden * c * d, 0]}
    for loss, slopes in one_update(BY_HAND, "noisy", start):
        assert loss == pytest.approx(error**2 / 2, rel=1e-5)
        for name, factors in (expected | {"1.bias_sigma": [d, 0]}).items():
            assert slopes[f"layers.{name}"] == pytest.approx(error * np.array(factors), rel=1e-4)


def test_td_maths():
    values, ranking = torch.tensor([[1.0, 4], [1, 4]]), torch.tensor([[9.0, 0], [0, 9]])
    every, legal = torch.empty(0), torch.tensor([[True, False]] * 2)
    assert best_next_values(values, values, every).tolist() == [4, 4]
    assert best_next_values(values, ranking, every).tolist() == [1, 4]
    assert best_next_values(values, values, legal).tolist() == [1, 1]
    assert td_loss(torch.tensor([3.0]), torch.zeros(1), "squared") == 4.5
    assert td_loss(torch.tensor([3.0]), torch.zeros(1), "huber") == 2.5


def test_the_paper_network_starts_as_published():
    weights = make_model(Config(), "dropout", Problem((59,), 5)).network.layers
    assert [tuple(layer.weight.shape) for layer in weights] == [(50, 59), (50, 50), (5, 50)]
    assert weights[0].weight.std().item() == pytest.approx(59**-0.5, rel=0.05)
    assert [layer.bias.unique().item() for layer in weights] == pytest.approx([0.1, 0.1, 0])

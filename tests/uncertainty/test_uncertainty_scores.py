"""The formulas, on arrays small enough to work out on paper."""

import math

import pytest
import torch
from scipy import stats

from rl_dropout.errors import UserError
from rl_dropout.uncertainty import Prediction, log_likelihood, model_precision, weight_decay


def test_model_precision_and_its_inverse():
    assert model_precision(0.01, 0.1, 100, 1e-6) == pytest.approx(0.45)
    assert weight_decay(0.01, 0.1, 100, 0.45) == pytest.approx(1e-6)


@pytest.mark.parametrize("formula", [model_precision, weight_decay])
@pytest.mark.parametrize("values", [(0, 0.1, 9, 1), (1, 1, 9, 1), (1, 0.1, 0, 1), (1, 0.1, 9, 0)])
def test_impossible_priors_are_refused(formula, values):
    with pytest.raises(UserError, match="must be"):
        formula(*values)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_moments_add_the_noise_and_survive_a_large_mean(offset):
    prediction = Prediction(offset + torch.tensor([[[0.0, 4.0]], [[2.0, 0.0]]]), tau=4)
    assert (prediction.mean - offset).tolist() == [[1, 2]]
    assert prediction.variance.tolist() == [[1.25, 4.25]]
    assert prediction.covariance.tolist() == [[[1.25, -2], [-2, 4.25]]]


def test_a_flat_output_has_one_variance_for_each_row():
    assert Prediction(torch.tensor([[0.0, 4], [2, 0]])).covariance.tolist() == [[[1]], [[4]]]


def test_log_likelihood_is_that_of_a_gaussian_mixture():
    samples, y = torch.tensor([[[0.0, 1.0]], [[2.0, 0.0]]]), torch.tensor([[0.5, 0.5]])
    density = sum(stats.multivariate_normal(mean[0], 1 / 4).pdf(y[0]) for mean in samples) / 2
    assert log_likelihood(samples, y, 4).tolist() == pytest.approx([math.log(density)])


def test_log_likelihood_pairs_rows_and_stays_finite_far_away():
    scores = log_likelihood(torch.zeros(5, 2, 1), torch.tensor([0.0, 100.0]), 1)
    assert scores.tolist() == pytest.approx(stats.norm.logpdf([0, 100]))
    with pytest.raises(UserError, match="one target for each"):
        log_likelihood(torch.zeros(5, 2, 1), torch.zeros(3), 1)


def test_mutual_information_tells_disagreement_from_shared_doubt():
    logits = torch.tensor([[[200.0, 0], [0, 0]], [[0, 200], [0, 0]]])
    prediction = Prediction(logits)
    assert prediction.entropy.tolist() == pytest.approx([math.log(2)] * 2)
    assert prediction.mutual_information.tolist() == pytest.approx([math.log(2), 0])
    assert prediction.variation_ratio.tolist() == [0.5, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("head", [torch.log, torch.clone, lambda p: p.log() + 3])
def test_softmax_outputs_are_averaged_whatever_the_model_ends_in(head):
    outputs = head(torch.tensor([[[0.99, 0.01]], [[0.5, 0.5]]]))
    assert Prediction(outputs).probabilities[0].tolist() == pytest.approx([0.745, 0.255])


@pytest.mark.parametrize("summary", ["probabilities", "entropy"])
def test_several_labels_a_row_get_a_warning(summary):
    prediction = Prediction(torch.tensor([[[8.0, 8.0, -8.0]], [[7.0, 9.0, -8.0]]]).sigmoid())
    with pytest.warns(UserWarning, match="For several labels a row, `mean`"):
        getattr(prediction, summary)


def test_a_single_output_is_not_reported_as_a_certain_class():
    with pytest.raises(UserError, match="binary logit"):
        _ = Prediction(torch.zeros(5, 3, 1)).entropy


def test_a_squeezed_logit_gets_no_softmax_across_the_rows():
    samples = torch.zeros(5, 3)
    with pytest.raises(UserError, match="would mix the rows"):
        _ = Prediction(samples).entropy
    advised = Prediction(torch.stack([0 * samples, samples], -1))
    assert advised.entropy.tolist() == pytest.approx([math.log(2)] * 3)
    assert Prediction(samples, class_axis=0).entropy.item() == pytest.approx(math.log(3))


SUMMARIES = ("mean", "variance", "covariance", "probabilities", "entropy", "mutual_information")


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("spread", [0.1, 1000])
def test_half_precision_samples_are_summarised_in_single_precision(dtype, spread):
    samples = (spread * normal(50, 4, 3)).to(dtype)
    low, high = Prediction(samples), Prediction(samples.double())
    for name in SUMMARIES:
        right = getattr(high, name).float()
        torch.testing.assert_close(getattr(low, name), right, rtol=1e-3, atol=1e-6)
    y = samples[0] + spread
    right = log_likelihood(samples.double(), y, 1).float()
    torch.testing.assert_close(log_likelihood(samples, y, 1), right)


def test_half_precision_probabilities_get_no_second_softmax():
    samples = torch.tensor([[[0.9, 0.1]], [[0.7, 0.3]]]).bfloat16()
    assert Prediction(samples).probabilities[0].tolist() == pytest.approx([0.8, 0.2], abs=0.003)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("axis", [1, -3])
@pytest.mark.parametrize("head", [torch.clone, lambda logits: logits.softmax(2)])
def test_classes_may_come_before_the_pixels(axis, head):
    logits = normal(9, 2, 3, 6, 7)
    first, last = Prediction(head(logits), class_axis=axis), Prediction(logits.movedim(2, -1))
    torch.testing.assert_close(first.probabilities, logits.softmax(2).mean(0))
    assert (first.entropy.shape, first.covariance.shape) == ((2, 6, 7), (2, 6, 7, 3, 3))
    for name in ("entropy", "mutual_information", "variation_ratio"):
        torch.testing.assert_close(getattr(first, name), getattr(last, name))


@pytest.mark.filterwarnings("ignore:These outputs lie between")
@pytest.mark.parametrize(
    "samples",
    [
        normal(2, 2, 3, 16, 16),
        normal(2, 1, 21, 16, 12),
        normal(2, 2, 3, 9).softmax(2),
        normal(2, 2, 3, 9).log_softmax(2),
    ],
)
def test_classes_that_are_plainly_not_last_get_a_warning(samples):
    with pytest.warns(UserWarning, match="class_axis=1"):
        _ = Prediction(samples).entropy


@pytest.mark.parametrize("axis", [2, -3, 0.5, None])
def test_a_class_axis_that_the_output_lacks_is_refused(axis):
    with pytest.raises(UserError, match=r"class_axis .* \(3, 4\)"):
        Prediction(torch.zeros(2, 3, 4), class_axis=axis)

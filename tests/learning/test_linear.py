"""The Bayesian linear head, against its closed form."""

import numpy as np
import pytest
from support import Toy, bare_agent, saved, train

import rl_dropout
from rl_dropout import Config, UserError
from rl_dropout.learning.models.linear import Posterior


def closed_form(x, y, prior_scale):
    covariance = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / prior_scale**2)
    mean = covariance @ x.T @ y
    return mean, covariance, 3 + len(y) / 2, 0.5 + (y @ y - mean @ x.T @ y) / 2


def test_row_by_row_and_all_at_once_give_the_closed_form():
    rng = np.random.default_rng(0)
    x, actions, y = rng.normal(size=(40, 3)), rng.integers(2, size=40), rng.normal(size=40)
    added, fitted = Posterior(3, 2, 0.7), Posterior(3, 2, 0.7)
    for row in zip(x, actions, y, strict=True):
        added.add(*row)
    fitted.fit([(x[:25], actions[:25], y[:25]), (x[25:], actions[25:], y[25:])])
    for posterior in (added, fitted):
        for action in (0, 1):
            root = posterior.root[action]
            found = (
                posterior.mean[action],
                root @ root.T,
                posterior.shape[action],
                posterior.scale[action],
            )
            expected = closed_form(x[actions == action], y[actions == action], 0.7)
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, theirs)
    samples = added.samples(x[0], draw=1, count=50_000)
    np.testing.assert_allclose(samples.mean(axis=0), added.means(x[0]), atol=0.01)
    np.testing.assert_allclose(samples.std(axis=0), added.deviations(x[0]), rtol=0.02)


def test_a_linear_agents_values_are_the_ridge_regression_of_all_that_it_saw():
    agent, rng = (
        bare_agent(Config(policy="linear-ucb").replace(burn_in=10), 2, 2),
        np.random.default_rng(0),
    )
    x, y, actions = np.float32(rng.normal(size=(60, 2))), rng.normal(size=60), []
    for context, reward in zip(x, y, strict=True):
        agent.reset()
        actions.append(agent.act(context))
        agent.observe(reward, context, True, False)
    x, first = np.column_stack([x, np.ones(60)]), np.equal(actions, 0)
    expected = [closed_form(x[rows], y[rows], 1)[0] @ [1, 2, 1] for rows in (first, ~first)]
    agent.reset()
    assert agent.q_values([1, 2]).mean == pytest.approx(expected)


def test_no_network_trains_beside_a_linear_policy():
    weights = saved(train(env=Toy, policy="linear-thompson"))["weights"]
    assert {name.partition(".")[0] for name in weights} == {"posterior"}
    with pytest.raises(UserError, match="adds no bonus"):
        train(env=Toy, policy="linear-ucb", bonus="count", explorer=False)


def test_neural_linear_learns_an_episodic_task():
    result = rl_dropout.train(
        env="CartPole-v1", policy="neural-linear", steps=8000, evaluation_steps=1000, progress=False
    )
    assert result.summary["greedy_episode_return"] > 100  # Random play earns 22.

"""What a verdict rests on: the floor, the judge, the learner, and the evaluation."""

import functools
import logging
import re
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import Toy, compare, saved, train

import rl_dropout
from rl_dropout import UserError
from rl_dropout.comparison.learner_tuning import ranked
from rl_dropout.envs.tasks import task_of

IDLE = {"burn_in": 0, "learning_starts": 0, "update_every": 10**6, "evaluation_steps": 0}

pytestmark = pytest.mark.usefixtures("started")


class Scripted(rl_dropout.Policy):
    """Takes the toy's paying action with a chance that follows from the run's settings."""

    q_model = "plain"

    def __init__(self, skill):
        self.skill = skill

    def act(self, q, step, rng):
        spec = q._q.learner.model.spec
        q.mean()  # Or it would be taken for a fixed rule.
        return 2 * int(rng.random() < self.skill(spec, step))


def scripted(**skills):
    return {
        arm: {"policy": Scripted, "policy_kwargs.skill": skill} for arm, skill in skills.items()
    }


def test_every_step_counts_alike_in_exploring():
    arms = scripted(early=lambda _, step: step < 700, late=lambda _, step: step >= 2100)
    early, late = compare(arms=arms, env=Toy, seeds=1, steps=2800, **IDLE).results
    assert early["exploring"] == late["exploring"] == pytest.approx(7 / 4)


def test_the_two_judges_are_told_apart():
    arms = scripted(risky=lambda spec, _: spec.seed > 1, steady=lambda *_: 0.9)
    result = compare(arms=arms, env=Toy, seeds=8, **IDLE)
    assert "Undecided: risky usually does better than steady, but its bad seeds" in result.verdict
    by_mean = compare(arms=arms, env=Toy, seeds=8, judge="mean", **IDLE)
    assert (result.best[0], by_mean.best[0]) == ("risky", "steady")
    assert by_mean.summary[1][2].startswith("5.2")


def test_an_arm_below_random_play_gets_a_caution():
    arms = scripted(good=lambda *_: 1, poor=lambda *_: 0.05)
    notes = " ".join(compare(arms=arms, env=Toy, seeds=4, **IDLE).notes)
    assert re.search(r"Below random play \(2\.\d+\) in [^:]*: poor\. These runs may be too", notes)


def test_a_final_policy_below_random_play_gets_a_caution_too():
    arms = {"right": {"fixed": 2}, "wrong": {"fixed": 0}}
    notes = " ".join(compare(arms=arms, env=Toy, seeds=4, evaluation_steps=200).notes)
    assert "in greedy episode return: wrong." in notes


def test_random_play_goes_on_where_its_episodes_are_too_few_to_judge_by(monkeypatch):
    def long_episodes():
        return Toy(on_step=lambda env: {"terminated": env.age == 100})

    monkeypatch.setattr("rl_dropout.comparison.floor.STEPS", 300)
    arms = scripted(a=lambda _, step: 0.4 + 0.6 * (step > 2500), b=lambda *_: 0.6)
    for _ in range(2):  # The same command again plays no more.
        result = compare(arms=arms, env=long_episodes, seeds=5, steps=3000, out="study", **IDLE)
        assert (result.decision, result.best) == ("winner", ["b"])
        played = {path.name for path in Path("study/random-floor").iterdir()}
        assert played == {"300-steps", "2700-steps"}


class Corridor(Toy):
    """Every step costs 1, and every episode arrives: after five of the last action."""

    def step(self, action):
        self.age += action == 2
        arrived = self.age == 5
        return self.observation_space.sample(), -1.0, arrived, False, {"is_success": arrived}


def test_where_random_play_always_arrives_the_return_tells_what_was_learned():
    def success(skill):
        arms = scripted(a=lambda *_: skill, b=lambda *_: skill)
        settings = IDLE | {"evaluation_steps": 200, "evaluate_every": 0, "metric": "success"}
        return compare(arms=arms, env=Corridor, seeds=3, out=f"{skill}", **settings)

    direct, slow = success(1), success(0.25)
    assert direct.decision != "nothing learned" == slow.decision


def barren():
    return Toy(on_step=lambda env: {"reward": 0.0})


def endless():
    return Toy(on_step=lambda env: {"reward": -1.0, "terminated": env.steps == 7})


@pytest.mark.parametrize(
    ("env", "skill", "expected"),
    [
        (Toy, lambda *_: 0.3, "too short: the default is --steps 100000"),
        (lambda: paying(5.0), lambda *_: 0.3, "Every run earned 35, whatever it did"),
        (Toy, lambda _, step: 0.3 * (step > 1500), "still rising, so try more --steps"),
        (Toy, lambda _, step: 0.3 * (step > 1000), "still rising, so try more --steps"),
        (barren, lambda *_: 0.3, "No run ever found a reward"),
        (endless, lambda *_: 0.3, "Some episodes never end"),
    ],
)
def test_the_advice_follows_what_the_runs_show(env, skill, expected):
    settings = IDLE | {"evaluation_steps": 5 * (env is endless), "evaluate_every": 0}
    result = compare(arms=scripted(a=skill), env=env, seeds=2, steps=2000, **settings)
    assert result.decision == "nothing learned"
    assert expected in result.verdict
    assert "Allowing for its error, the bar is" in result.verdict
    assert ("--steps" in result.verdict) == ("--steps" in expected)


def test_tuning_is_advised_only_after_the_usual_number_of_steps(monkeypatch):
    monkeypatch.setattr("rl_dropout.envs.task.Task.defaults", {"steps": 2000})
    result = compare(arms=scripted(a=lambda *_: 0.3), env=Toy, steps=2000, **IDLE)
    assert "the learner was never tuned" in result.verdict


def test_a_run_shorter_than_the_curves_window_can_reach_a_threshold():
    settings = IDLE | {"steps": 300, "threshold": 5}
    result = compare(
        arms=scripted(good=lambda *_: 1, poor=lambda *_: 0), env=Toy, seeds=1, **settings
    )
    assert [row["steps_to_threshold"] for row in result.results] == [300, None]


def test_nothing_is_claimed_when_an_arm_has_no_score():
    arms = scripted(fine=lambda *_: 1, broken=lambda *_: 1 / 0)
    result = compare(arms=arms, env=Toy, **IDLE)
    assert result.verdict == "No decision: no run of broken has a score. The notes say why."


def by_gamma(skills):
    return lambda spec, _: skills.get(spec.learning.gamma, 0.1)


def test_a_shared_sweep_is_chosen_for_all_arms_before_their_own():
    arms = scripted(a=by_gamma({0.5: 1, 0.8: 0.7}), b=by_gamma({0.8: 0.9}))
    arms["b"]["sweep"] = {"n_step": [1, 2]}
    result = compare(arms=arms, env=Toy, seeds=1, sweep={"gamma": [0.5, 0.8]}, **IDLE)
    for run in ("a/seed-0", "b/seed-0", "tuning/b/candidate-2/seed-1000000"):
        assert saved(f"study/{run}")["config"]["learning"]["gamma"] == 0.8
    assert tomllib.loads(Path("study/winner.toml").read_text())["learning"]["gamma"] == 0.8
    assert "| gamma = 0.5 | While learning | 7.000 |" in Path("study/report.md").read_text()
    assert "b leads with the chosen one, but a leads with gamma = 0.5" in " ".join(result.notes)


def test_the_choice_of_learner_does_not_depend_on_the_order_of_arms():
    scores = np.random.default_rng(0).normal(size=(6, 3, 3))
    orders = [
        ranked({index: dict(enumerate(each[order])) for index, each in enumerate(scores)})
        for order in ([0, 1, 2], [2, 0, 1])
    ]
    assert orders[0] == orders[1]


def test_tuning_the_learner_drops_candidates_early_and_resumes(started):
    def skill(spec, _):
        learning = spec.learning
        rest = 100 * learning.learning_rate + learning.n_step / 20 + spec.model.history / 25
        return 1 if learning.gamma == 0.9 else rest + learning.gamma / 5

    settings = {"arms": scripted(a=skill), "env": Toy, "seeds": 1, "steps": 400} | IDLE
    result = compare(tune_learner=True, **settings)
    assert "learner gamma = 0.9, n_step = 3, learning_rate = 0.001, history = 1." in result.verdict
    steps = [saved(run)["step"] for run in Path("study/tuning/a").glob("*/seed-*")]
    assert sorted(steps) == [100] * 12 + [200] * 3 + [400] * 6
    started.clear()
    assert compare(tune_learner=True, **settings).verdict == result.verdict
    assert started == []


def test_no_candidate_is_dropped_for_a_tie():
    late = scripted(a=lambda spec, step: spec.model.history > 1 and step > 300)
    result = compare(arms=late, env=Toy, seeds=1, steps=400, tune_learner=True, **IDLE)
    assert "history = 4." in result.verdict


def test_a_shared_sweep_is_only_for_the_learner():
    with pytest.raises(UserError, match="for the shared learner, and not for steps"):
        compare(sweep={"steps": [100, 200]})


@pytest.mark.parametrize("time_limit", [None, 1000])
@pytest.mark.parametrize("length", [7, 990])
def test_a_study_takes_no_more_steps_than_it_announces(length, time_limit, caplog, monkeypatch):
    taken, step = [], Toy.step
    monkeypatch.setattr(Toy, "step", lambda *arguments: taken.append(1) or step(*arguments))
    make = functools.partial(Toy, on_step=lambda env: {"terminated": env.age == length})
    spec = gymnasium.envs.registration.EnvSpec("Long-v0", make, max_episode_steps=time_limit)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with caplog.at_level(logging.INFO):
        rl_dropout.compare(policies=["greedy"], env=spec.id, steps=2000, seeds=2, progress=False)
    announced = int(re.search(r"at most ([\d,]+) steps", caplog.text)[1].replace(",", ""))
    assert len(taken) <= announced
    if length == 7:  # 4,000 in training, 500 at random, 200 for each run and 400 for the best.
        assert 5300 <= len(taken) < 5450
    elif time_limit:
        assert len(taken) > 0.85 * announced


def paying(pay, size=3):
    space = gymnasium.spaces.Box(-1, 1, (size,))
    return Toy(space, on_step=lambda env: {"reward": pay})


def test_the_greedy_policy_is_scored_on_held_out_arguments():
    settings = {"env": paying, "env_kwargs": {"pay": 1.0}}
    summary = train(evaluation_env_kwargs={"pay": 2.0}, **settings).summary
    assert (summary["episode_return"], summary["greedy_episode_return"]) == (7, 14)
    for wrong, message in [
        ({"size": 4}, "to evaluate in has"),
        ({"py": 1}, "In evaluation_env_kw"),
    ]:
        with pytest.raises(UserError, match=message):
            compare(evaluation_env_kwargs=wrong, **settings)


def test_an_environment_that_changes_with_use_gets_one_score_and_a_caution(caplog):
    def ageing():
        return Toy(on_step=lambda env: {"reward": float(env.steps < 150)})

    runs = [train(env=ageing, evaluate_every=every) for every in (0, 20)]
    assert [run.summary["greedy_episode_return"] for run in runs] == [7, 7]
    assert caplog.text.count("has changed with use") == 2
    caplog.clear()
    train(env="CartPole-v1")
    assert "changed with use" not in caplog.text


class Lives(gymnasium.Wrapper):
    """Ends an episode at each of a game's seven steps."""

    def reset(self, *, seed=None, options=None):
        if seed is not None or self.unwrapped.age == 7:
            self.latest = self.env.reset(seed=seed)[0]
        return self.latest, {}

    def step(self, action):
        self.latest, reward, _, _, info = self.env.step(action)
        return self.latest, reward, True, False, info | {"lives": 7 - self.unwrapped.age}


def test_a_life_is_not_a_game():
    env = lambda: Lives(gymnasium.wrappers.RecordEpisodeStatistics(paying(1.0)))  # noqa: E731
    summary = train(env=env, steps=21).summary
    assert [summary[key] for key in ("episodes", "episode_return", "greedy_episode_return")] == [
        3,
        7,
        7,
    ]


def test_there_is_no_reference_where_arguments_change_the_task():
    def reference(**arguments):
        return task_of(gymnasium.make("CartPole-v1", **arguments)).reference_score

    assert reference(render_mode="rgb_array") == 475
    assert reference(sutton_barto_reward=True) is reference(max_episode_steps=100) is None


def test_the_lakes_goal_is_success_whatever_it_pays():
    def costly():
        lake = gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
        return gymnasium.wrappers.TransformReward(lake, lambda reward: reward - 1)

    assert train(env=costly).summary["success"] > 0.9

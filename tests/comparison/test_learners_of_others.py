"""Any learner with `learn` and `predict` can be a contender."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.monitor import Monitor
from support import ROOT, Toy, compare, summary, train

import rl_dropout
from rl_dropout.cli.compare import main
from rl_dropout.storage.logs import read_log


class Always:
    """It plays one action, for as many steps as it likes."""

    def __init__(self, env, seed, action=2, share=10.0, resets_after=0):
        self.env, self.action, self.share, self.resets_after = env, action, share, resets_after

    def learn(self, total_timesteps):
        self.env.reset(seed=123)
        for step in range(1, int(self.share * total_timesteps) + 1):
            try:
                _, _, terminated, truncated, _ = self.env.step(self.action)
            except Exception as error:
                raise RuntimeError("The budget must not be an Exception.") from error
            if terminated or truncated or step == self.resets_after:
                self.env.reset(seed=123)

    def predict(self, observation, deterministic=True):
        return self.action, None


class Saves(Always):
    def save(self, path):
        Path(f"{path}.txt").write_text(str(self.action))


def episodes(folder):
    return read_log(Path(folder, "episodes.csv"))


def test_ppo_has_the_episodes_of_a_plain_script():
    arguments = {"n_steps": 128, "n_epochs": 2}
    run = train(
        env="CartPole-v1", learner="stable_baselines3:PPO", learner_kwargs=arguments, steps=512
    )
    env = Monitor(gymnasium.make("CartPole-v1"))
    PPO("MlpPolicy", env, seed=run.summary["env_seed"], **arguments).learn(512)
    assert episodes(run.folder)["return"].tolist() == env.get_episode_rewards()
    assert PPO.load(run.folder / "learner.zip").num_timesteps == 512


@pytest.mark.parametrize("share", [10, 1, 0.3])
def test_it_gets_the_budget_whatever_it_asks_for(share, caplog):
    made = []

    def toy():
        made.append(Toy())
        return made[-1]

    run = train(env=toy, learner=Always, learner_kwargs={"share": share}, evaluation_steps=0)
    assert run.summary["steps"] == made[0].steps == 200
    assert run.summary["episode_return"] == 7
    assert ("stopped learning at step 60" in caplog.text) == (share < 1)


def test_it_meets_the_luck_of_any_arm_and_cannot_choose_its_own():
    def lengths(**settings):
        return episodes(train(env="CartPole-v1", seed=3, **settings).folder)["length"].tolist()

    assert lengths(learner=Always, learner_kwargs={"action": 1}) == lengths(fixed=1)


def test_an_episode_that_it_abandons_still_counts():
    run = train(env=Toy, learner=Always, learner_kwargs={"resets_after": 10})
    assert episodes(run.folder)["length"][:3].tolist() == [7, 3, 7]


def test_it_takes_the_environments_own_actions():
    class Many(Toy):
        def __init__(self):
            super().__init__()
            self.action_space = spaces.Box(-1, 1, (17,))

        def step(self, action):
            return self.observation_space.sample(), float(action.sum()), True, False, {}

    action = np.full(17, 0.123)
    run = train(env=Many, learner=lambda env, seed: Always(env, seed, action))
    assert run.summary["greedy_episode_return"] == pytest.approx(17 * 0.123)
    assert "action_grid" not in run.summary


def test_it_cannot_break_a_mask(caplog):
    class Masked(Toy):
        def action_masks(self):
            return [1, 1, 0]

    run = train(env=Masked, learner=Always)
    assert run.summary["episode_return"] == run.summary["greedy_episode_return"] == 0
    assert "a mask forbade" in caplog.text


def test_a_study_judges_it_and_keeps_it_by_its_own_save(started):
    arms = {"theirs": {"learner": Saves, "sweep": {"learner_kwargs.action": [0, 2]}}}
    settings = {"env": Toy, "policies": ["epsilon-greedy"], "seeds": 4, "tuning_seeds": 1}
    study = compare(arms=arms, burn_in=200, learning_starts=200, metric="greedy", **settings)
    assert study.answers["exploring"].best == study.best[:1] == ["theirs"]
    assert "whole learners" in study.verdict
    assert "best-learner.txt is theirs" in study.verdict
    assert Path("study/best-learner.txt").read_text() == "2"
    assert not Path("study/best.pt").exists()
    assert study.summary[0][-1] == "Steps;\nseconds"
    assert study.summary[2][-1].startswith("200; ")
    assert {row["metric"] for row in study.gaps} == {"exploring", "greedy"}
    assert all(row["coverage"] > 1 for row in study.results)
    assert any(Path("study/theirs/seed-0").glob("events.out.tfevents*"))
    with pytest.raises(rl_dropout.UserError, match="another library's learner"):
        rl_dropout.load_agent("study")
    with pytest.raises(rl_dropout.UserError, match="no agent of ours"):
        rl_dropout.load_agent("study/theirs/seed-0")
    assert rl_dropout.compare(runs="study").answers["exploring"].best == ["Saves"]


def test_a_crash_counts_against_it(started):
    class Fragile(Always):
        def learn(self, total_timesteps):
            self.env.reset()
            super().learn(total_timesteps if self.env.np_random.random() < 0.5 else None)

    study = compare(env=Toy, policies=["greedy"], learners=[Fragile], seeds=6)
    statuses = [row["status"] for row in study.results if row["arm"] == "Fragile"]
    assert {"ok", "failed"} == set(statuses)
    assert "failed or never ended" in study.summary[2][2]


def test_an_interrupted_or_edited_run_starts_again(started):
    source = "from test_learners_of_others import Always\ndef make(env, seed):\n"
    sys.modules.setdefault("test_learners_of_others", sys.modules[__name__])
    settings = {"env": Toy, "policies": ["greedy"], "learners": ["mine:make"], "seeds": 1}
    Path("mine.py").write_text(f"{source}    return Always(env, seed, 0)\n")
    compare(**settings)
    Path("study/make/seed-0/summary.json").unlink()
    compare(**settings)
    assert summary("study/make/seed-0")["episode_return"] == 0
    Path("mine.py").write_text(f"{source}    return Always(env, seed, action=2)\n")
    compare(**settings)
    assert summary("study/make/seed-0")["episode_return"] == 7
    assert started.count("study/make/seed-0") == 3


def test_psrl_swims_the_river_on_workers(capsys):
    Path("psrl.py").write_text((ROOT / "agents/psrl.py").read_text())
    flags = "--env rl_dropout/RiverSwim-v0 --steps 3000 --seeds 4 --policies epsilon-greedy"
    assert main([*flags.split(), "--learners", "psrl:Psrl", "--out", "study"]) == 0
    assert "Best: Psrl" in capsys.readouterr().out
    assert min(summary(f"study/Psrl/seed-{seed}")["average_reward"] for seed in range(4)) > 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learners": ["stable_baselines3:SAC"]}, "Cannot make SAC.*Box"),
        ({"learners": ["PPO"]}, "module:name"),
        ({"learners": [lambda env, seed: 3]}, "learn and predict"),
        ({"learners": [lambda env: 3]}, "Cannot make <lambda>"),
        ({"learners": ["stable_baselines3:PPO"], "learner_kwargs": {"gama": 1}}, "gama"),
        ({"learner": Always}, "--learners"),
    ],
)
def test_what_cannot_learn_is_refused_before_any_run(settings, message, started):
    with pytest.raises(rl_dropout.UserError, match=message):
        compare(env="CartPole-v1", policies=["greedy"], **settings)
    assert not started


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
@pytest.mark.parametrize("form", ["zip", "model", "predict"])
def test_a_trained_model_plays_as_fixed(algorithm, form, started):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0)
    model.save("model.zip")
    fixed = {"zip": "model.zip", "model": model, "predict": model.predict}[form]
    arms = {"given": {"fixed": fixed}}
    arms["wrapped"] = {"fixed": lambda seen: model.predict(seen, deterministic=True)[0]}
    study = compare(env="CartPole-v1", policies=["greedy"], arms=arms, seeds=1)
    assert "given was trained beforehand" in study.verdict
    assert Path("study/given/seed-0/episodes.csv").read_text() == (
        Path("study/wrapped/seed-0/episodes.csv").read_text()
    )


def test_a_function_that_leads_may_have_been_trained_beforehand(started):
    study = compare(env=Toy, policies=["epsilon-greedy"], arms={"mine": {"fixed": lambda seen: 2}})
    assert "any training that it had beforehand is not counted" in study.verdict

"""A policy is a whole preset, however it is spelt."""

from pathlib import Path

import pytest
from support import Toy, compare, saved

from rl_dropout import Config, UserError
from rl_dropout.agents.policies import POLICIES, DeepThompson, EpsilonGreedy
from rl_dropout.cli.train import main
from rl_dropout.comparison.plan import plan_arms
from rl_dropout.config.precedence import policy_defaults, resolve
from rl_dropout.config.unused import ignored_settings
from rl_dropout.storage.upgrades import read_config


class Deeper(DeepThompson):
    pass


@pytest.mark.parametrize("name", [None, "general", "deep-sea"])
def test_every_spelling_of_a_policy_gets_one_preset(name):
    file, shared = read_config(name), {} if name == "deep-sea" else {"env": "CartPole-v1"}
    spellings = ["deep-thompson", DeepThompson, Deeper, Deeper(), f"{__name__}:Deeper"]
    configs = [resolve(file, shared | {"policy": policy}) for policy in spellings]
    tables = {"swept": {"sweep": {"policy": spellings}}, "named": {"policy": Deeper}}
    arms, _ = plan_arms(file, [Deeper], tables, shared)
    configs += [config for arm in arms for config in arm.configs]
    assert len(configs) == 12
    assert (configs[0].model.hidden[-1], configs[0].model.dropout) == (128, 0.8)
    assert all(config.replace(policy="deep-thompson") == configs[0] for config in configs)


@pytest.mark.parametrize("policy", POLICIES)
def test_naming_the_general_config_changes_nothing(policy):
    settings = {"env": "CartPole-v1", "policy": policy}
    assert resolve(read_config("general"), settings) == resolve(read_config(None), settings)


def test_a_policys_defaults_add_to_its_parents_and_give_way_to_the_users():
    class Mine(DeepThompson):
        defaults = {"members": 5, "dropout": 0.3}  # noqa: RUF012

    model = resolve(read_config(None), {"policy": Mine, "dropout": 0.1}).model
    assert (model.members, model.dropout, model.hidden) == (5, 0.1, (64, 128))
    Mine.defaults = {"gama": 1}
    with pytest.raises(UserError, match=r"Mine\.defaults: Unknown setting 'gama'"):
        policy_defaults(Mine)


@pytest.mark.parametrize(
    "sweep",
    [
        {"env_kwargs": [{"ending": "truncated"}]},
        {"env_kwargs.ending": ["truncated"]},
        {"env_kwargs": {"ending": ["truncated"]}},
    ],
)
def test_a_sweep_over_env_kwargs_is_merged(sweep, started):
    arm = {"env_kwargs": {"first_action": 4}, "sweep": sweep}
    compare(arms={"a": arm}, env=Toy, seeds=1, tuning_seeds=1, steps=100)
    expected = {"first_action": 4, "ending": "truncated"}
    assert [saved(folder)["config"]["env_kwargs"] for folder in started] == [expected] * 2


def test_every_candidate_is_checked_before_any_run():
    with pytest.raises(UserError, match=r"In the arm 'a'.*unexpected keyword argument 'endng'"):
        compare(arms={"a": {"sweep": {"env_kwargs": [{}, {"endng": 1}]}}}, env=Toy)
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("policy", "flags", "unused"),
    [
        ("greedy", "--dropout 0.3 --noise gaussian --no-sample-targets", 3),
        ("thompson", "--dropout 0.3 --passes 2", 0),
        ("thompson", "--ucb-beta 2 --members 3 --hold-steps 5", 3),
        ("thompson", "--hold-mask --hold-steps 5", 0),
        ("deep-thompson", "--no-sample-targets --epsilon-end 0 --members 3", 2),
    ],
)
def test_settings_that_a_policy_ignores_are_pointed_out(policy, flags, unused, capsys):
    assert main(f"--policy {policy} {flags} --steps 5 --evaluation-steps 0".split()) == 0
    assert capsys.readouterr().out.count(f"has no effect on {policy}") == unused


def test_a_study_points_out_what_an_arm_or_all_arms_ignore():
    tables = {"greedy": {"sweep": {"ucb_beta": [1, 2]}}, "thompson": {}}
    _, notes = plan_arms(read_config(None), None, tables, {"dropout": 0.1, "noisy_sigma": 1})
    assert notes == [
        "--ucb-beta has no effect on the arm greedy.",
        "--noisy-sigma has no effect on any arm.",
    ]


def test_a_rule_that_declares_nothing_may_read_anything():
    class Mine(EpsilonGreedy):
        def act(self, q, step, rng):
            return int(self.settings.ucb_beta)

    assert "ucb_beta" in ignored_settings(Config(policy=type("Same", (EpsilonGreedy,), {})))
    assert "ucb_beta" not in ignored_settings(Config(policy=Mine))


def test_the_flat_view_holds_each_setting_under_its_own_name():
    config = Config(seed=4).replace(learning={"gamma": 0.5}, hidden=[3], burn_in=7)
    expected = {"seed": 4, "gamma": 0.5, "hidden": (3,), "burn_in": 7, "policy": "thompson"}
    expected |= {"evaluate_every": 20_000, "env_kwargs": {}, "weight_decay": 0.00015625}
    assert {name: config.flat()[name] for name in expected} == expected
    assert not {"learning", "model", "exploration", "monitoring"} & config.flat().keys()

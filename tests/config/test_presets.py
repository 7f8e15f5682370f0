"""A policy is a whole preset, however it is spelt."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, Toy, compare, config_of, planned, saved, train

from rl_dropout import Config, UserError
from rl_dropout.cli.compare import main as compare_agents
from rl_dropout.cli.train import main
from rl_dropout.config.notices import ignored_settings
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import TASKS
from rl_dropout.learning.policies import POLICIES, DeepThompson, EpsilonGreedy
from rl_dropout.storage.upgrades import read_config


class Deeper(DeepThompson):
    pass


@pytest.mark.parametrize("name", [None, "general", "paper", "deep-sea", "copy.toml"])
def test_every_spelling_of_a_policy_gets_one_preset(name):
    shutil.copy(ROOT / "configs/deep-sea.toml", "copy.toml")
    file, shared = read_config(name), {"env": "CartPole-v1"}
    spellings = ["deep-thompson", DeepThompson, Deeper, Deeper(), f"{__name__}:Deeper"]
    configs = [config_of(name, **shared, policy=policy) for policy in spellings]
    tables = {"swept": {"sweep": {"policy": spellings}}, "named": {"policy": Deeper}}
    arms, _ = planned(file, [Deeper], tables, shared)
    configs += [config for arm in arms for config in arm.configs]
    assert len(configs) == 12
    assert configs[0].model.dropout == 0.8
    has_own_table = name in ("deep-sea", "copy.toml")
    assert configs[0].exploration.acting_members == (16 if has_own_table else 1)
    assert all(
        config.replace(policy="deep-thompson", evaluation_share=0) == configs[0]
        for config in configs
    )


@pytest.mark.parametrize("task", [Task, *TASKS])
def test_naming_the_default_base_changes_nothing(task):
    Path("extending.toml").write_text(f'extends = "{task.config}"')
    env = f"{(*task.id_prefixes, 'Unknown-')[0]}v0"
    for policy in POLICIES:
        unnamed = config_of(env=env, policy=policy)
        assert config_of(task.config, env=env, policy=policy) == unnamed
        assert config_of("extending.toml", env=env, policy=policy) == unnamed


@pytest.mark.parametrize("env", ["MinAtar/Breakout-v1", "ALE/Pong-v5", "MiniGrid-Empty-5x5-v0"])
def test_a_suite_gives_every_built_in_policy_the_same_layers(env):
    policies = POLICIES.keys() - {"deep-thompson"}  # Its masks need wide layers.
    assert len({config_of(env=env, policy=policy).model.hidden for policy in policies}) == 1


def test_a_subclass_keeps_its_own_defaults_over_a_named_base():
    mine = type("Mine", (DeepThompson,), {"defaults": {"dropout": 0.5}})
    assert config_of("general", policy=mine, env="CartPole-v1").model.dropout == 0.5


def test_a_file_extends_another_beside_it():
    Path("configs").mkdir()
    Path("configs/a.toml").write_text('extends = "deep-sea"\ngamma = 0.5\nbatch_size = 7')
    Path("configs/b.toml").write_text(
        'extends = "a.toml"\ngamma = 0.6\n[arms.mine]\npolicy = "deep-thompson"\nmembers = 3'
    )
    file = read_config("configs/b.toml")
    [arm], _ = planned(file, None, None, {})
    expected = {"gamma": 0.6, "batch_size": 7, "members": 3, "acting_members": 16, "dropout": 0.8}
    assert expected.items() <= arm.config.flat().items()
    assert file.study == {"seeds": 10, "sizes": [10, 14, 20, 30]}
    Path("configs/a.toml").write_text('extends = "b.toml"')
    with pytest.raises(UserError, match="extends itself"):
        read_config("configs/b.toml")


def test_the_arms_of_one_file_do_not_inherit_from_each_other():
    Path("mine.toml").write_text('[arms.thompson]\npasses = 4\n[arms.control]\npolicy = "thompson"')
    arms, _ = planned(read_config("mine.toml"), None, None, {})
    assert [arm.config.exploration.passes for arm in arms] == [4, 1]


@pytest.mark.parametrize(
    ("command", "policy"), [(main, "--policy"), (compare_agents, "--policies")]
)
def test_explain_gives_each_source_and_trains_nothing(command, policy, capsys):
    Path("mine.toml").write_text("n_step = 2\n[arms.bootstrap]\nmembers = 3")
    flags = f"--config mine.toml --env MiniGrid-Empty-5x5-v0 {policy} bootstrap --seed 4 --explain"
    assert command(flags.split()) == 0
    assert {
        'optimizer = "whitened-adam" # the base general',
        "gamma = 0.9 # the task MiniGrid",
        "prior_scale = 1.0 # _PosteriorSampling.defaults",
        "n_step = 2 # mine.toml",
        "members = 3 # the arm bootstrap",
        "seed = 4 # a flag or keyword",
    } < {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert not Path("runs").exists()


def test_help_shows_the_defaults_of_most_environments(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert "the discount [0.99; on Forage, 0.7]" in " ".join(capsys.readouterr().out.split())


def test_what_overrides_a_preset_without_naming_its_policy_gets_a_notice(caplog):
    Path("mine.toml").write_text('bonus = "none"')
    train(config="mine.toml", policy="count", steps=1)
    assert 'preset of count is overridden by mine.toml: bonus = "none", not "count"' in caplog.text
    train(config=Config(env="CartPole-v1", policy="deep-thompson"), steps=1)
    assert "overridden by the Config object: " in caplog.text
    assert "dropout = 0.2, not 0.8" in caplog.text
    caplog.clear()
    train(policy="deep-thompson", dropout=0.5, steps=1)
    assert "overridden" not in caplog.text
    _, notes = planned(read_config(None), ["thompson", "deep-thompson"], None, {"dropout": 0.5})
    assert notes == [
        "The preset of deep-thompson is overridden by a flag or keyword: dropout = 0.5, not 0.8."
    ]


def test_a_policys_defaults_add_to_its_parents_and_give_way_to_the_users():
    class Mine(DeepThompson):
        defaults = {"members": 5, "dropout": 0.3}  # noqa: RUF012

    model = config_of(policy=Mine, dropout=0.1).model
    assert (model.members, model.dropout, model.prior_scale) == (5, 0.1, 1.0)
    Mine.defaults = {"gama": 1}
    with pytest.raises(UserError, match=r"Mine\.defaults: Unknown setting 'gama'"):
        config_of(policy=Mine)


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
        ("coin-flips", "--no-sample-targets --epsilon-end 0 --members 3", 1),
        ("deep-thompson", "--epsilon-end 0 --members 3", 1),
        ("coin-flips", "--redraw-in-loops --hold-steps 5", 2),
        ("count", "--bonus-scale 2", 1),
        ("count", "--bonus-scale 2 --no-explorer", 0),
        ("deep-thompson", "--redraw-in-loops --no-plan", 0),
        ("deep-thompson", "--no-plan", 1),
    ],
)
def test_settings_that_a_policy_ignores_are_pointed_out(policy, flags, unused, capsys):
    assert main(f"--policy {policy} {flags} --steps 5 --evaluation-steps 0".split()) == 0
    assert capsys.readouterr().err.count(f"has no effect on {policy}") == unused


def test_a_study_points_out_what_an_arm_or_all_arms_ignore():
    tables = {"greedy": {"sweep": {"ucb_beta": [1, 2]}}, "thompson": {}}
    _, notes = planned(read_config(None), None, tables, {"dropout": 0.1, "noisy_sigma": 1})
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


@pytest.mark.parametrize("config", [None, "general"])
def test_with_no_policies_named_a_study_has_five_arms(config):
    arms, _ = planned(read_config(config), None, None, {"env": "CartPole-v1"})
    names = ["thompson", "epsilon-greedy", "coin-flips", "count", "noveld"]
    assert [arm.name for arm in arms] == names

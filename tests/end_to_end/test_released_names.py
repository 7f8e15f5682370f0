"""Every public name, argument and flag, used as a program written against a release uses it.

Add to this file with each release. Never change what is here to make it pass.
"""

import importlib.metadata
import shlex
import shutil
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from support import QUICK, ROOT
from torch import nn

import rl_dropout
from rl_dropout import Config, Policy, QView, UserError, best_action, uncertainty
from rl_dropout.envs.memory import OneStepMemory

SETTINGS_FILE = ROOT / "tests/fixtures/format-1/run/config.toml"
POLICIES = "epsilon-greedy thompson greedy boltzmann ucb noisy bootstrap deep-thompson".split()  # noqa: SIM905


def run(line):
    name, *arguments = shlex.split(line)
    [entry] = importlib.metadata.entry_points(group="console_scripts", name=name)
    return entry.load()(arguments)


def flags_of_every_setting(*without):
    tables = tomllib.loads(SETTINGS_FILE.read_text())
    flat = {name: value for name, value in tables.items() if not isinstance(value, dict)}
    for section in ("exploration", "model", "learning", "monitoring"):
        flat |= tables[section]
    flags = ["--env-kwargs '{\"respawn\": true}'"]
    for name, value in (flat | {"steps": 30}).items():
        flag = name.replace("_", "-")
        if name in without:
            continue
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list):
            flags.append(f"--{flag} {' '.join(map(str, value))}")
        else:
            flags.append(f"--{flag} '{value}'")
    return " ".join(flags)


class Counting(Policy):
    q_model = "dropout"
    episodes = 0

    def start_episode(self):
        self.episodes += 1

    def act(self, q: QView, step, rng):
        assert self.settings.burn_in <= step
        shapes = [q.mean().shape, q.sample().shape, q.held().shape, q.held(count=2).shape]
        assert shapes == [(q.n_actions,)] * 4
        return best_action(values=q.samples(count=3).max(axis=0), rng=rng)

    def schedule(self, step):
        return {"episodes_begun": self.episodes}

    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]


def network(shape, n_actions):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.Dropout(0.2), nn.Linear(8, n_actions))


def test_training_resuming_and_loading_from_python():
    own = {"policy": Counting, "network": network, "env": lambda: gymnasium.make("CartPole-v1")}
    first = rl_dropout.train(config="general", out="run", progress=False, steps=50, **QUICK | own)
    result = rl_dropout.train(resume=first.folder, trust=True, progress=False, steps=100, **own)
    assert (Path(result), result.config.steps) == (Path("run"), 100)
    assert result.summary.keys() >= {
        *("policy", "env", "episode_return", "episodes", "average_reward", "steps", "finished"),
        *("greedy_episode_return", "greedy_average_reward", "best_step", "best_episode_return"),
        *("seconds", "steps_per_second", "backend", "device", "race"),
    }
    header = Path("run/metrics.csv").read_text().splitlines()[0].split(",")
    assert header[:5] == ["step", "average_reward", "episode_return", "total_reward", "loss"]
    assert {"q_spread", "episodes_begun"} < set(header)

    agent = rl_dropout.load_agent(
        source="run/best.pt", device="cpu", seed=1, policy=Counting, network=network, trust=False
    )
    agent.reset()
    values = agent.q_values(observation=np.zeros(4), samples=7)
    assert (values.mean.shape, values.std.shape, values.samples.shape) == ((2,), (2,), (7, 2))
    assert agent.act(observation=np.zeros(4)) == values.mean.argmax()
    assert agent.act(np.zeros(4), True) in (0, 1)
    assert (agent.steps, agent.config.learning.batch_size) == (100, 8)
    assert (agent.problem.input_shape, agent.problem.n_actions) == ((4,), 2)
    assert rl_dropout.load_agent(result).steps == 100
    assert rl_dropout.load_agent("epsilon-greedy").act(np.ones(27)) in range(5)


def test_the_config():
    tables = tomllib.loads(SETTINGS_FILE.read_text())
    config = Config().replace(**tables)
    for section in ("exploration", "model", "learning", "monitoring"):
        assert tables[section].items() <= config.tables()[section].items()
    assert Config().replace(**tomllib.loads(config.toml())) == config
    assert Config("ucb", "CartPole-v1", {}, 5, 0, False, 3, "cpu", "torch", 2).flat()["seed"] == 3
    assert [Config(policy=name).policy for name in POLICIES] == POLICIES
    with pytest.raises(UserError) as raised:
        Config(steps=0)
    assert isinstance(raised.value, ValueError)


def test_comparing_from_python():
    comparison = rl_dropout.compare(
        config=Config(env="CartPole-v1", steps=200).replace(**QUICK),
        policies=["greedy"],
        arms={"tuned": {"policy": "thompson", "sweep": {"dropout": [0.1]}}},
        runs=None, out="study", workers=1, ray=None, progress=False, seeds=1, tuning_seeds=1,
        tuning_steps=100, baseline="tuned", metric="final", window=[0, 100], threshold=9, sizes=[],
    )  # fmt: skip
    assert (comparison.folder, type(comparison.notes)) == (Path("study"), list)
    assert "greedy" in comparison.verdict and "tuned" in comparison.verdict
    assert [row[0] for row in comparison.table] == ["Arm", "greedy", "tuned"]
    assert comparison.results[0].keys() >= {
        *("arm", "seed", "status", "exploring", "final", "greedy", "steps_to_threshold"),
        *("steps", "seconds", "folder", "error"),
    }
    assert len(rl_dropout.compare(runs="study", out="again").results) == 2


def test_the_flags_of_the_commands(capsys, started):
    shutil.copy(SETTINGS_FILE, "quick.toml")
    shared = flags_of_every_setting("policy")
    for line in (
        f"train-agent --config paper --out run --render {flags_of_every_setting()}",
        "train-agent --resume run --trust --steps 100",
        "watch-agent run thompson --greedy --trust --speed 20 --steps 2 --seed 1 --record a.gif",
        f"watch-agent --race ucb greedy --config tuned --out race --record b.gif {shared}",
        "compare-agents run --out overlay --metric steps_to_threshold --threshold 0.5",
        "compare-agents --config deep-sea --policies greedy --baseline greedy --sizes 2 --seeds 1 "
        "--max-episodes 3 --workers 1 --out study",
        f"compare-agents --config fair --seeds 1 --workers 1 --policies greedy {shared}",
    ):
        assert run(line) == 0, line
    assert run("compare-agents --ray nowhere") == 2
    assert "No Ray cluster" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "curve --columns x y --decimal point --headless --steps 1",
        "co2 --columns 1 2 --decimal comma --width 2 --layers 1 --steps 1 --samples 2",
        "solar --width 2 --layers 1 --steps 1 --samples 2",
        "digits --epochs 1 --samples 2",
        "uci --sets yacht --epoch-multiplier 1 --learning-rate 0.1 --samples 2",
    ],
)
def test_the_flags_of_the_demos(line, capsys):
    assert run(f"dropout-demo {line} --seed 1 --out demo --data missing-data") == 2
    assert "missing-data" in capsys.readouterr().err  # So every flag was taken.


def test_the_environments():
    forage = gymnasium.make(
        "rl_dropout:rl_dropout/Forage-v0",
        render_mode="rgb_array", map="maze", respawn=False, proximity="doubled",
    )  # fmt: skip
    env = OneStepMemory(env=forage, action_scale=2.0)
    env.reset(seed=0, options={"pose": (50, 50, 0), "items": [(50, 70, "red")]})
    observation, _, _, _, info = env.step(0)
    assert (observation[54], info["red_eaten"], info["yellow_eaten"]) == (2, 1, 0)
    sea = gymnasium.make("rl_dropout/DeepSea-v0", render_mode=None, size=2, mapping_seed=1)
    sea.reset()
    assert "missed_prize" in [sea.step(0) for _ in range(2)][-1][4]


def test_uncertainty():
    concrete = uncertainty.ConcreteDropout(
        layer=nn.Linear(4, 3), p=0.1, weight_regulariser=1e-6, dropout_regulariser=1e-5
    )
    model = nn.Sequential(
        uncertainty.BernoulliDropout(p=0.1),
        uncertainty.DropConnect(in_features=2, out_features=4, p=0.1),
        uncertainty.GaussianDropout(p=0.1),
        concrete,
    )
    drawn = uncertainty.predict(model=model, x=torch.ones(5, 2), samples=6, tau=2.0, seed=0)
    prediction = uncertainty.Prediction(samples=drawn.samples, tau=drawn.tau)
    shapes = {"mean": (5, 3), "variance": (5, 3), "covariance": (5, 3, 3), "probabilities": (5, 3)}
    shapes |= dict.fromkeys(("entropy", "mutual_information", "variation_ratio"), (5,))
    assert {name: getattr(prediction, name).shape for name in shapes} == shapes
    assert uncertainty.log_likelihood(samples=drawn.samples, y=drawn.mean, tau=2.0).shape == (5,)
    assert (concrete.regulariser().shape, concrete.p.item()) == ((), pytest.approx(0.1))
    data = {"length_scale": 1, "drop_probability": 0.5, "n_train": 10}
    assert uncertainty.weight_decay(**data, tau=0.25) == 0.1
    assert uncertainty.model_precision(**data, weight_decay=0.1) == 0.25


# Format 2's names.


class Curious(rl_dropout.Bonus):
    def __init__(self, spec, weight):
        super().__init__(spec)
        self.weight, self.episodes = weight, 0

    def start_episode(self):
        self.episodes += 1

    def observe(self, transition):
        fields = "observation action reward next_observation terminated truncated info".split()  # noqa: SIM905
        assert all(hasattr(transition, name) for name in fields)
        return 0.5

    def rewards(self, observations, actions, next_observations):
        return self.weight * self.rng.random(len(actions))

    def state_dict(self):
        return super().state_dict()

    def load_state_dict(self, state):
        super().load_state_dict(state)


class Shifted(rl_dropout.QModel):
    noise_size, targets = 1, "shared"

    def __init__(self, spec):
        super().__init__(spec)
        assert (spec.input_shape, spec.n_actions, spec.seed) == ((4,), 2, 0)
        assert (spec.model.hidden, spec.learning.batch_size) == ((16, 16), 8)
        self.network = spec.network(outputs=2)

    def forward(self, inputs, noise):
        return self.network(inputs) + (0 if noise is None else noise)

    def training_values(self, inputs, noise):
        return super().training_values(inputs, noise)

    def draw_noise(self, draw, rows):
        return super().draw_noise(draw, rows)

    def penalty(self):
        return sum(
            each.square().sum() for each in [*self.output_parameters(), *self.prior_parameters()]
        )


class Looking(Policy):
    q_model, reads = Shifted, ("passes",)
    defaults = {"passes": 2}  # noqa: RUF012

    def __init__(self, count):
        self.count, self.seen = count, 0

    def observe(self, transition):
        self.seen += 1

    def act(self, q, step, rng):
        assert (q.observation.shape, q.legal.tolist(), self.settings.passes) == ((4,), [1, 1], 2)
        assert q.reward_scale > 0 and self.seen
        return best_action(q.held_samples(count=self.count).max(axis=0), rng)


def test_the_parts_of_format_2():
    own = {"policy": Looking, "policy_kwargs": {"count": 2}, "bonus": Curious}
    own |= {"bonus_kwargs": {"weight": 2}, "env": "CartPole-v1"}
    result = rl_dropout.train(out="run", progress=False, steps=100, **QUICK | own)
    assert result.summary["coverage"] > 1
    assert {"bonus", "coverage"} < set(Path("run/metrics.csv").read_text().split()[0].split(","))
    agent = rl_dropout.load_agent("run", policy=Looking, q_model=Shifted)
    assert agent.act(observation=np.zeros(4), explore=False, mask=[0, 1]) == 1


def test_the_settings_policies_and_configs_of_format_2():
    tables = tomllib.loads((ROOT / "tests/fixtures/format-2/heads/config.toml").read_text())
    config = Config().replace(**tables)
    for section in ("exploration", "model", "learning", "monitoring"):
        assert tables[section].items() <= config.tables()[section].items()
    flags = (
        "--bonus count --bonus-scale 0.1 --bonus-kwargs {} --action-masks --acting-members 2 "
        "--redraw-in-loops --train-all-members --layer-norm --no-noisy-per-row --scale-from data "
        "--preprocess --n-step 2 --scale-rewards --steps 5 --evaluation-steps 0"
    )
    for policy, arguments in {
        "ez-greedy": '{"exponent":3,"longest":9}',
        "count": "{}",
        "rnd": "{}",
    }.items():
        assert run(f"train-agent --policy {policy} --policy-kwargs '{arguments}' {flags}") == 0
    for name in ("paper", "general", "fair", "tuned", "deep-sea"):
        assert run(f"train-agent --config {name} --steps 5 --evaluation-steps 0") == 0


def test_the_studies_and_the_viewer_of_format_2(started):
    few = "--policies greedy --steps 100 --evaluation-steps 9"
    for line in (
        f"compare-agents --envs CartPole-v1 FrozenLake-v1 --seeds 1 --metric coverage {few}",
        f"compare-agents --env FrozenLake-v1 --metric success {few} "
        "--seeds auto --max-seeds 2 --margin 1",
        "watch-agent thompson --overlays trail visits --captions text --steps 2 --record a.gif",
    ):
        assert run(line) == 0, line
    envs = {"one": {"env": "CartPole-v1", "metric": "final"}}
    comparison = rl_dropout.compare(policies=["greedy"], envs=envs, seeds=1, steps=100, **QUICK)
    assert comparison.decision in ("winner", "equal", "undecided", "nothing learned")
    assert (comparison.best, comparison.results[0]["env"]) == (["greedy"], "one")


def test_the_environments_and_uncertainty_of_format_2():
    gymnasium.make("rl_dropout/Forage-v0", map="sparse-maze").reset(seed=0)
    sea = gymnasium.make("rl_dropout/DeepSea-v0", size=2, stochastic=True)
    sea.reset(seed=0)
    assert "turned_back" in [sea.step(0) for _ in range(2)][-1][4]
    swingup = gymnasium.make("rl_dropout/Swingup-v0", render_mode=None, level=3)
    assert swingup.reset(seed=0)[0].shape == (8,)
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(2, 3))
    drawn = uncertainty.predict(model, torch.ones(5, 2), shared_masks=True, class_axis=1)
    assert drawn.probabilities.shape == (5, 3)


# Format 3's names.


def test_the_agent_of_format_3():
    env = gymnasium.make("CartPole-v1")
    agent = rl_dropout.Agent(env.observation_space, env.action_space, config="general", **QUICK)
    observation, info = env.reset(seed=agent.env_seed)
    agent.reset()
    action = agent.act(observation, mask=[1, 0])
    agent.observe(1.0, observation, terminated=True, truncated=False, mask=[1, 1], info=info)
    episode = {"observations": [observation] * 2, "actions": [action], "rewards": [1.0]}
    agent.learn_from(episodes=[episode | {"terminations": [True], "truncations": [False]}])
    agent.save(path="agent.pt")
    agent.export(path="agent.pt2", mask=True)
    q_values, actions = agent.to_module()(torch.zeros(3, 4))
    assert (q_values.shape, actions.shape) == ((3, 2), (3,))
    assert rl_dropout.load_agent("agent.pt", bonus=None).steps == 2
    assert run("export-agent agent.pt other.pt2 --mask --trust") == 0


class Wary(Policy):
    def act(self, q, step, rng):
        return best_action(q.mean() - q.deviation(), rng)


def test_the_settings_policies_and_configs_of_format_3():
    tables = tomllib.loads((ROOT / "tests/fixtures/format-3/explorer/config.toml").read_text())
    assert Config().replace(**tables).exploration.explorer
    Path("mine.toml").write_text('extends = "general"\nsteps = 30\nevaluation_steps = 9')
    flags = (
        "--config mine.toml --env gymnasium.envs.classic_control:CartPoleEnv --history 2 "
        "--pictures channels-last --average-weights --epsilon-decay-steps -1 --burn-in 9 "
        "--evaluation-env-kwargs {} --evaluation-share 0.5"
    )
    for line in (
        f"train-agent {flags} --policy {__name__}:Wary --out source",
        f"train-agent {flags} --init-from source --explorer --explain",
        f"train-agent {flags} --policy rnd --bonus-kwargs '{{\"memory\": 9}}'",
        "compare-agents --config breadth --explain",
    ):
        assert run(line) == 0, line


def test_the_tables_and_studies_of_format_3(started):
    Path("cases.csv").write_text("id;x;a;b\n" + "1;0,5;1;0\n2;1,5;0;1\n" * 10)
    table = {"data": "cases.csv", "ignore": ["id"], "decimal": "comma"}
    env = gymnasium.make("rl_dropout/Table-v0", rewards=["a", "b"], **table).unwrapped
    assert (list(env.actions), list(env.features)) == (["a", "b"], ["x"])
    assert env.observation_of({"x": 1}).shape == (1,)
    comparison = rl_dropout.compare(
        policies=["linear-ucb", "linear-thompson", "neural-linear"], env="rl_dropout/Table-v0",
        env_kwargs=table | {"label": "a"}, metric="regret", judge="mean", sweep={"gamma": [0.5]},
        tune_learner=True, tuning_seeds=1, seeds=1, steps=100, **QUICK,
    )  # fmt: skip
    assert all(row["regret"] >= 0 for row in comparison.results)
    assert run("compare-agents --judge ranks --tune-learner --explain") == 0


def test_the_fixed_arms_of_format_4(started):
    def lean(observation):
        return int(observation[2] > 0)

    settings = {"env": "CartPole-v1", "steps": 100, "seeds": 1, **QUICK}
    study = rl_dropout.compare(policies=["greedy"], arms={"today": {"fixed": lean}}, **settings)
    assert [row["arm"] for row in study.results] == ["greedy", "today"]
    assert study.answers["greedy"].decision and study.answers["exploring"].best
    assert list(study.gaps[0]) == ["arm", "metric", "gap", "low", "high"]
    assert run("train-agent --env CartPole-v1 --track cost --fixed random --steps 30") == 0
    assert run("compare-agents --env CartPole-v1 --fixed 0 1 --metric min:cost --explain") == 0

"""report.html, the terminal, and study.toml."""

import base64
import io
import re
import shlex
import sys
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from support import Toy, assert_same_run, compare

import rl_dropout
from rl_dropout.cli.compare import main
from rl_dropout.comparison.compare import plan_study
from rl_dropout.files import bundled
from rl_dropout.storage.upgrades import read_config

pytestmark = pytest.mark.usefixtures("started")

HOSTILE = '<img src="http://x/y"> $a$ {{ 7*7 }} ```'


def page(folder="study"):
    return BeautifulSoup(Path(folder, "report.html").read_text(), "html.parser")


def rows_under(heading):
    table = page().find("th", string=heading).find_parent("table")
    return [[cell.text.strip() for cell in row("td")] for row in table("tr")[1:]]


class Counter(gymnasium.Env):
    """It counts to four, and pays for the action "up"."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)
    action_names = ("down", "up")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return self.count, float(action), self.count == 4, False, {"wear": 3 * action, "idle": 0}


def up_at_first(count):
    return int(count == 0)


@pytest.mark.figures
def test_the_page_asks_for_nothing_outside_itself():
    arms = {HOSTILE: {"fixed": 0}, "greedy": {}}
    result = compare(arms=arms, env="CartPole-v1", seeds=2, evaluation_steps=40)
    html = page()
    addresses = [tag[name] for tag in html(True) for name in ("src", "href") if tag.has_attr(name)]
    assert len(addresses) > 4 and all(address.startswith("data:") for address in addresses)
    assert not html(["script", "iframe", "object", "a"])
    assert not re.search(r"url\(|@import", html.style.text)
    for svg in [each for each in addresses if "image/svg" in each]:
        drawing = base64.b64decode(svg.partition(",")[2]).decode()
        assert not re.search('href="(?!#|data:)', drawing)
        assert "&lt;img" in drawing
    assert HOSTILE in [cell.text.strip() for cell in html("td")]
    assert html.find(class_="lead").text == result.advice
    assert Path("study/report.html").stat().st_size < 1e6

    film = html.find(class_="film").img["src"].partition(",")[2]
    recording = Image.open(io.BytesIO(base64.b64decode(film)))
    assert recording.n_frames > 5 and recording.width > 2 * recording.height

    texts = BeautifulSoup(result._repr_html_(), "html.parser")(string=lambda text: "$" in text)
    assert texts and all(text.find_parent(class_="mathjax_ignore") for text in texts)
    assert "\n````\n" in Path("study/report.md").read_text()  # A longer fence than the name's.


def test_it_says_what_the_winner_does_differently():
    compare(
        fixed=[up_at_first, 1],
        arms={"never": {"fixed": 0}},
        env=Counter,
        seeds=2,
        track=["wear"],
        evaluation_steps=40,
    )
    assert "What always 1 does differently from up_at_first" in page().text
    assert "the same action on 25% of 40 steps" in page().text
    assert rows_under("Share of actions") == [["down", "0%", "75%"], ["up", "100%", "25%"]]
    [[name, ours, theirs, gap]] = rows_under("With the final policy")
    assert (name, ours[:4], theirs[:4], gap[:5]) == ("wear an episode", "12.0", "3.00", "+9.00")


def test_on_a_table_they_are_compared_row_by_row():
    frame = pd.DataFrame({"x": np.arange(400) % 2, "y": ["a", "a", "a", "b"] * 100})
    table = {"env": "rl_dropout/Table-v0", "env_kwargs": {"data": frame, "label": "y"}}
    for action, share in {"a": "100%", "b": "0%"}.items():
        compare(arms={"rule": {"fixed": action}}, seeds=1, evaluation_steps=50, out=action, **table)
        assert f"the same action on {share} of 50 held-out rows" in page(action).text


def test_forage_s_reward_is_split_by_its_sources():
    compare(policies=["greedy", "thompson"], env="rl_dropout/Forage-v0", seeds=1)
    log = pd.read_csv("study/greedy/seed-0/metrics.csv")
    sources = log.filter(like="reward_from/")
    assert sources.sum(axis=1).to_numpy() == pytest.approx(log.average_reward.to_numpy())
    assert [row[0] for row in rows_under("Reward a step")] == ["greedy", "thompson", "random play"]


def test_diagnostics_leave_out_what_never_changes(monkeypatch):
    drawn = {}
    monkeypatch.setattr(
        "rl_dropout.figures.save", lambda figure, path: drawn.update({path.name: figure})
    )
    compare(policies=["greedy"], env=Counter, seeds=1)
    titles = [axes.get_title(loc="left") for axes in drawn["diagnostics.png"].axes]
    assert "TD loss" in titles and "Episode length" not in titles


def test_the_terminal_gives_the_advice_first_and_fits_a_screen(capsys):
    policies = "thompson greedy count placebo epsilon-greedy"
    flags = f"--env CartPole-v1 --fixed 0 --policies {policies} --seeds 2 --steps 200 --out study"
    assert main(flags.split()) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 20 and page().find(class_="lead").text.startswith(lines[0])
    assert all(any(line.startswith(name) for line in lines) for name in policies.split())
    unshown = len(page().select(".cautions li")) - sum(line.startswith("Note:") for line in lines)
    assert (f"{unshown} more note" in lines[-2]) == bool(unshown)


def repeated(folder="study"):
    """From the page alone."""
    Path("study.toml").write_text(page(folder).pre.text)
    assert Path("study.toml").read_text() == Path(folder, "study.toml").read_text()
    command = shlex.split(Path("study.toml").read_text().splitlines()[1].removeprefix("#"))
    assert command[0] == "compare-agents" and main([*command[1:], "--out", "again"]) == 0
    return [
        pd.read_csv(f"{each}/results.csv").drop(columns=["folder", "seconds"], errors="ignore")
        for each in (folder, "again")
    ]


MINE = """
extends = "general"
gamma = 0.9
[study]
seeds = 2
tuning_seeds = 1
[envs.short]
env = "rl_dropout/RiverSwim-v0"
env_kwargs = { length = 3 }
steps = 300
metric = "final"
[envs.pole]
env = "CartPole-v1"
[arms.fast]
policy = "epsilon-greedy"
learning_rate = 0.1
sweep = { epsilon_end = [0.1, 0.5], learning_rate = [0.1, 0.2] }
[arms.count]
"""


def test_a_study_of_a_config_with_flags_repeats_from_its_recipe():
    Path("mine.toml").write_text(MINE)
    flags = "--config mine.toml --steps 200 --learning-rate 0.01 --out study"
    assert main(flags.split()) == 0
    Path("mine.toml").unlink()
    pd.testing.assert_frame_equal(*repeated())
    for run in ("short/fast/seed-1", "pole/count/seed-0"):
        assert_same_run(f"study/{run}", f"again/{run}")


def test_a_flag_that_kept_a_setting_from_being_tuned_is_in_the_command():
    sweep = {"gamma": [0.5, 0.6], "n_step": [1, 2]}
    compare(policies=["greedy"], env="CartPole-v1", seeds=1, tuning_seeds=1, sweep=sweep, gamma=0.8)
    pd.testing.assert_frame_equal(*repeated())
    assert_same_run("study/greedy/seed-0", "again/greedy/seed-0")


def plans_of(config, envs=None, **settings):
    plans = plan_study(read_config(config), None, None, (), (), envs, {}, settings, True)
    return plans, {
        task: (each.study, [arm.configs for arm in each.arms]) for task, each in plans.items()
    }


@pytest.mark.parametrize("name", bundled("configs", ".toml"))
def test_the_recipe_of_a_bundled_config_plans_the_same_study(name):
    envs = (
        ["SixArms", "RiverSwim 12"]
        if name in ("hard", "sensors")
        else ["CartPole"] * (name == "breadth")
    )
    plans, first = plans_of(name, envs or None)
    next(iter(plans.values())).recipe.write(Path())
    assert plans_of("study.toml")[1] == first


def test_a_recipe_keeps_a_flag_s_arguments_and_an_added_baseline():
    Path("mine.toml").write_text(
        'env = "CartPole-v1"\n[study]\nbaseline = "placebo"\n'
        '[arms.count]\nbonus = "rl_dropout.learning.bonuses.count:CountBonus"'
    )
    plans, first = plans_of("mine.toml", ["Acrobot-v1"], env_kwargs={"max_episode_steps": 50})
    plans["Acrobot-v1"].recipe.write(Path())
    assert plans_of("study.toml")[1] == first and first["Acrobot-v1"][0].baseline == "placebo"


def test_objects_are_named_by_their_modules_where_they_have_one():
    compare(policies=["greedy"], fixed=lambda _: 0, env=Toy, seeds=1)
    text = Path("study/study.toml").read_text()
    assert tomllib.loads(text)["env"] == "support:Toy" and "cannot hold Python objects" in text
    assert f"Python {sys.version.split()[0]}" in page().text


def test_scores_repeat_too():
    pd.DataFrame({"a": [1, 2, 3], "b": [2, 5, 9]}).to_csv("my scores.csv", index=False)
    rl_dropout.compare(
        scores=Path("my scores.csv").absolute(), baseline="b", judge="mean", out="study"
    )
    repeated()
    assert page("again").text == page().text and str(Path.cwd()) not in page().text


def test_a_user_s_own_study_toml_is_left_alone():
    Path("study").mkdir()
    Path("study/study.toml").write_text("# Mine\ngamma = 0.5\n")
    compare(config="study/study.toml", policies=["greedy"], seeds=1)
    assert Path("study/study.toml").read_text() == "# Mine\ngamma = 0.5\n"
    assert "gamma = 0.5" in page().pre.text

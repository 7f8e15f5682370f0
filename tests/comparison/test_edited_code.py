"""Edit, rerun, compare: old and new code are never mixed, and nothing is deleted."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
from support import ROOT, Toy, assert_same_run, compare, resume, train

import rl_dropout
from rl_dropout import Config, UserError
from rl_dropout.config.digests import code_of
from rl_dropout.config.user_modules import is_users
from rl_dropout.training.run import Run

MINE = '''
import helper
from rl_dropout import Policy

OFFSET = 0

class Mine(Policy):
    """Always one action."""
    q_model = "plain"
    def act(self, q, step, rng):
        return helper.choice() + OFFSET

class Other(Policy):
    q_model = "plain"
    def act(self, q, step, rng):
        return 1  # A comment.
'''


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def forget_modules():
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def files(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine.py").write_text(MINE)
    Path("helper.py").write_text("def choice():\n    return 0\n")
    sys.path.append(str(Path.cwd()))


def digest(policy):
    forget_modules()
    return code_of(Config(policy=policy)).digests["policy"]


@pytest.mark.parametrize(
    ("path", "old", "new", "changed"),
    [
        ("mine.py", "+ OFFSET", "- OFFSET", ["Mine"]),
        ("mine.py", "OFFSET = 0", "OFFSET = 1", ["Mine"]),
        ("helper.py", "return 0", "return 2", ["Mine"]),
        ("mine.py", "return 1", "return 2", ["Other"]),
        ("mine.py", "A comment", "Another", []),
        ("mine.py", "Always one", "Only one", []),
    ],
)
def test_an_edit_changes_the_digests_of_just_what_reaches_it(path, old, new, changed):
    before = {name: digest(f"mine:{name}") for name in ("Mine", "Other")}
    edit(path, old, new)
    assert [name for name in before if digest(f"mine:{name}") != before[name]] == changed


NOTEBOOK = """
from rl_dropout import Policy
WEIGHTS, calls = [1, 2], []
def outer(): return WEIGHTS[0]
class Base(Policy):
    def _helper(self): return 0
class Cell(Base):
    def act(self, q, step, rng):
        calls.append(step)
        return self._helper() + outer()
"""


def notebook_class(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["Cell"]


def test_a_notebook_class_is_judged_with_its_helpers_and_constants():
    first = digest(notebook_class(NOTEBOOK))
    assert digest(notebook_class(NOTEBOOK)) == first
    for old, new in [
        ("return 0", "return 1"),
        ("[1, 2]", "[2, 2]"),
        ("S[0]", "S[1]"),
        ("[]", "[7]"),
    ]:
        assert digest(notebook_class(NOTEBOOK.replace(old, new))) != first


@pytest.mark.parametrize(
    "value",
    [
        "pandas.DataFrame({'name': ['a', 'b'], 'x': [1, N]})",
        "pandas.Series([1.0, N])",
        "collections.deque([1, N])",
        "Slotted(N)",
        "{'a', 'b', N}",
        "torch.full((2,), N)",
        "numpy.random.default_rng(N)",
        "functools.partial(max, N)",
        "list(enum.Enum('Mode', 'A B'))[N % 2]",
        "[(both := [[1], [2]]), both[N % 2]]",
        "functools.update_wrapper(type('Decorator', (), {'size': N})(), lambda: 0)",
        "[random.random, numpy.random.rand, random.random() and numpy.random.rand() and N]",
    ],
)
def test_a_global_of_any_kind_is_judged_by_its_value(value):
    cell = (
        "import collections, dataclasses, enum, functools, random\n"
        "import numpy, pandas, rl_dropout, torch\n"
        "@dataclasses.dataclass(slots=True)\nclass Slotted: size: int\n"
        f"DATA = {value}\n"
        "class Cell(rl_dropout.Policy):\n    def act(self, q, step, rng): return DATA"
    )
    first, again, edited = (digest(notebook_class(f"N = {n}\n{cell}")) for n in (2, 2, 3))
    assert first == again != edited


def test_what_cannot_be_checked_is_named(started):
    edit("helper.py", "def choice():", "import threading\nLOCK = threading.Lock()\ndef choice():")
    notes = compare(policies=["mine:Mine"], env=Toy, seeds=1).notes
    assert any("cannot be checked for edits: a lock in helper.LOCK" in note for note in notes)


def test_what_our_own_check_changes_is_no_edit(started):
    Path("sim.py").write_text(
        "from support import Toy\nmade = []\ndef make():\n    made.append(1)\n    return Toy()"
    )
    for seed in (0, 1):
        train(f"runs/{seed}", env="sim:make", seed=seed, steps=100)
    assert [row["arm"] for row in rl_dropout.compare(runs=["runs"]).results] == ["thompson"] * 2


def test_a_rerun_retrains_only_what_imported_an_edited_module_and_deletes_nothing():
    Path("lazy.py").write_text("ACTION = 1")
    Path("other.py").write_text(
        "import importlib, rl_dropout\nclass Other(rl_dropout.Policy):\n"
        "    def act(self, q, step, rng): return importlib.import_module('la' + 'zy').ACTION"
    )
    settings = {"policies": ["mine:Mine", "other:Other"], "env": Toy, "burn_in": 0}
    compare(seeds=1, **settings)
    old = Path("study/mine-Mine/seed-0/checkpoint.pt").read_bytes()
    other = Path("study/other-Other/seed-0/checkpoint.pt").stat().st_mtime_ns
    edit("helper.py", "return 0", "return 1 + 1")
    edit("lazy.py", "1", "1  # A comment.")
    result = compare(seeds=2, **settings)
    assert [row["exploring"] for row in result.results] == [7, 7, 0, 0]
    assert "Set 1 of its runs aside in study/set-aside/version, and kept 1" in str(result.notes)
    assert Path("study/set-aside/version/mine-Mine/seed-0/checkpoint.pt").read_bytes() == old
    assert Path("study/other-Other/seed-0/checkpoint.pt").stat().st_mtime_ns == other
    assert len(rl_dropout.compare(runs=["study"]).results) == 4

    edit("lazy.py", "1", "2")
    result = compare(seeds=2, **settings)
    assert [row["exploring"] for row in result.results] == [7] * 4
    assert "as lazy has been edited" in str(result.notes)


SIMULATOR = """
import gymnasium, pkg.sub
from support import Toy
class Sim(Toy):
    def __init__(self, files):
        super().__init__(on_step=lambda env: {"reward": 1.0 * pkg.sub.PAY})
gymnasium.register("Sim-v0", f"{__name__}:Sim")
"""


@pytest.mark.parametrize(
    "env", ["sim:Sim-v0", lambda files: gymnasium.make("sim:Sim-v0", files=files)]
)
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("path", ["sim.py", "pkg/sub.py", "data.csv"])
def test_an_edit_behind_an_environment_is_never_missed(env, path, started):
    Path("pkg").mkdir()
    files = {
        "pkg/__init__.py": "",
        "pkg/sub.py": "PAY = 1.0",
        "sim.py": SIMULATOR,
        "data.csv": "1.0",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    settings = {"env": env, "env_kwargs": {"files": {"nested": [{1: "data.csv"}]}}, "seeds": 1}
    for expected in (1, 1):
        compare(policies=["greedy"], steps=100, **settings)
        assert len(started) == expected
    edit(path, "1.0", "2.0")
    compare(policies=["greedy"], steps=100, **settings)
    assert len(started) == 2


LIT = """
from random import random
from board import CUE
from support import Toy
class Lit(Toy):
    def reset(self, **arguments):
        CUE["action"] = int(3 * random())
        return super().reset(**arguments)
"""
READER = """
import rl_dropout
from board import CUE
class Base(rl_dropout.Policy):
    offset = 0
class Reader(Base):
    offset = 1
    def act(self, q, step, rng):
        return (CUE["action"] + self.offset) % 3
"""


def test_a_worker_runs_what_the_caller_has_in_memory():
    import mine
    import minigrid  # noqa: F401

    def editing():
        return Toy(on_step=lambda env: Path("helper.py").write_text("choice = None") and None)

    Path("board.py").write_text("CUE = {}")
    Path("lit.py").write_text(LIT)
    Path("reader.py").write_text(READER)
    import reader

    del reader.Reader.offset
    mine.OFFSET = 2
    edit("mine.py", "return 1", "return 2")  # Before any of our code has seen the file.
    arms = {
        "editing": {"env": editing},
        "object": {"policy": mine.Mine, "env": Toy},
        "name": {"policy": "mine:Mine", "env": Toy},
        "edited": {"policy": mine.Other, "env": Toy},
        "lit": {"env": "lit:Lit"},
        "shared": {"policy": reader.Reader, "env": "lit:Lit"},
        "registered": {"env": lambda: gymnasium.make("MiniGrid-Empty-5x5-v0"), "memory": False},
    }
    result = compare(arms=arms, seeds=1, burn_in=0)
    assert [row["status"] for row in result.results] == ["ok"] * 7
    assert_same_run("study/shared/seed-0", train(policy=reader.Reader, env="lit:Lit", burn_in=0))
    assert [row["exploring"] for row in result.results[1:4]] == [7, 7, 0]
    assert any("use helper as it was imported" in note for note in result.notes)


def test_a_package_that_pip_put_in_any_folder_is_not_the_users():
    Path("helper-1.0.dist-info").mkdir()
    Path("helper-1.0.dist-info/RECORD").write_text("helper.py,sha256=x,1\n")
    import mine  # noqa: F401

    assert (is_users("mine"), is_users("helper")) == (True, False)


def test_a_mended_run_resumes_and_stays_apart_from_the_others(started):
    settings = {"env": Toy, "policy": "mine:Mine"}
    train("runs/old", **settings)
    train("runs/mended", **settings, seed=1, steps=100)
    edit("helper.py", "return 0", "return 2")
    forget_modules()
    assert resume("runs/mended", env=Toy, steps=200).summary["steps"] == 200
    train("runs/new", **settings, seed=2)
    result = rl_dropout.compare(runs=["runs"], out="overlay")
    assert len({row["arm"] for row in result.results}) == 3
    assert any("Its policy was edited in mid-run" in note for note in result.notes)

    shutil.copytree("runs/mended", "study/mine-Mine/seed-1")
    shutil.copytree("runs/new", "study/mine-Mine/seed-2")
    compare(policies=["mine:Mine"], env=Toy, seed=1)
    assert started == ["study/mine-Mine/seed-1"]


def test_an_edited_map_is_another_environment(started):
    shutil.copy(ROOT / "envs/paper.toml", "map.toml")
    settings = {"env_kwargs": {"map": "map.toml"}, "steps": 100}
    train("runs/a", **settings)
    compare(policies=["greedy"], seeds=1, **settings)
    edit("map.toml", "proximity = 1", "proximity = 2")
    train("runs/b", policy="greedy", **settings)
    with pytest.raises(UserError, match="different environments: its map or data changed"):
        rl_dropout.compare(runs=["runs"])
    compare(policies=["greedy"], seeds=1, **settings)
    assert len(started) == 2


def test_edits_to_any_environment_or_to_its_data_are_noticed():
    Path("jobs.csv").write_text("1")
    gymnasium.register("Edited-v0", lambda jobs: Toy())
    settings = {"env": "Edited-v0", "env_kwargs": {"jobs": "jobs.csv"}, "steps": 100}
    train("a", **settings)
    Path("jobs.csv").write_text("2")
    train("b", **settings)
    gymnasium.registry["Edited-v0"].entry_point = lambda jobs: Toy(ending="truncated")
    train("c", **settings)
    gymnasium.registry["Edited-v0"].max_episode_steps = 5
    train("d", **settings)
    causes = {"ab": "its map or data", "bc": "its code", "cd": "its registration"}
    for runs, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            rl_dropout.compare(runs=list(runs))


def opening_in_each_step():
    def pay(env):
        with Path("log.txt").open("a") as log:
            log.write(".")
        return {"reward": float(Path("pay.txt").read_text()) + 0 * len(Path("log.txt").read_text())}

    return Toy(on_step=pay)


TABLE = {"label": "best", "data": "~/table.csv"}
gymnasium.register("RegisteredTable-v0", "rl_dropout.envs.table.env:TableEnv", kwargs=TABLE)


@pytest.mark.parametrize(
    "world",
    [
        {"env": "rl_dropout/Table-v0", "env_kwargs": TABLE},
        {"env": lambda: gymnasium.make("rl_dropout/Table-v0", **TABLE)},
        {"env": "RegisteredTable-v0"},
        {"env": opening_in_each_step},
    ],
)
def test_an_edit_to_any_file_that_a_run_reads_is_noticed(world, started, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for pay, runs in ((1, 2), (1, 2), (20, 4)):
        Path("pay.txt").write_text(str(pay))
        Path("table.csv").write_text("x,best\n" + f"{pay},a\n2,b\n" * 10)
        compare(policies=["greedy"], steps=100, **world)
        assert sum("greedy" in folder for folder in started) == runs
    sources = json.loads(Path(started[-1], "run.json").read_text())["sources"]
    assert len([name for name in sources if "/" in name]) == 1


def test_a_file_that_changes_between_a_studys_runs_gives_no_verdict(started, monkeypatch):
    Path("pay.txt").write_text("1")
    summarise = Run.summarise

    def then_edit(run, *arguments):
        Path("pay.txt").write_text(str(len(started)))
        return summarise(run, *arguments)

    monkeypatch.setattr(Run, "summarise", then_edit)
    with pytest.raises(UserError, match=r"pay\.txt changed between this study's runs"):
        compare(policies=["greedy"], env=opening_in_each_step, steps=100)

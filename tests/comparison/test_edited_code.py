"""Edit, rerun, compare: old and new code are never mixed, and nothing is deleted."""

import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
from support import ROOT, Toy, compare, resume, train

import rl_dropout
from rl_dropout import Config, UserError
from rl_dropout.config.digests import code_of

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
    yield
    forget_modules()


def digest(policy):
    return code_of(Config(policy=policy), "", as_loaded=False).digests["policy"]


@pytest.mark.parametrize(
    ("path", "old", "new", "changed"),
    [
        ("mine.py", "+ OFFSET", "- OFFSET", ["Mine"]),
        ("mine.py", "OFFSET = 0", "OFFSET = 1", ["Mine"]),
        ("helper.py", "return 0", "return 2", ["Mine"]),
        ("mine.py", "return 1", "return 2", ["Other"]),
        ("mine.py", "OFFSET = 0", "OFFSET = 0\nPolicy.x = 1", ["Mine", "Other"]),
        ("mine.py", "A comment", "Another", []),
        ("mine.py", "Always one", "Only one", []),
    ],
)
def test_an_edit_changes_the_digests_of_just_what_depends_on_it(path, old, new, changed):
    rl_dropout.config.user_code.import_module("mine")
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
        import helper
        return self._helper() + outer()
"""


def notebook_class(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["Cell"]


def test_a_notebook_class_is_judged_with_its_helpers_and_constants():
    sys.path.append(str(Path.cwd()))
    first = digest(notebook_class(NOTEBOOK))
    used = notebook_class(NOTEBOOK)
    used().act(None, 0, None)
    assert digest(used) == first
    for old, new in [("return 0", "return 1"), ("[1, 2]", "[2, 2]"), ("S[0]", "S[1]")]:
        assert digest(notebook_class(NOTEBOOK.replace(old, new))) != first
    edit("helper.py", "0", "1")
    assert digest(used) != first


def test_a_rerun_retrains_only_the_edited_arm_and_deletes_nothing():
    settings = {"policies": ["mine:Mine", "mine:Other"], "env": Toy, "burn_in": 0}
    compare(seeds=1, **settings)
    old = Path("study/mine-Mine/seed-0/checkpoint.pt").read_bytes()
    other = Path("study/mine-Other/seed-0/checkpoint.pt").stat().st_mtime_ns
    edit("helper.py", "return 0", "return 1 + 1")
    result = compare(seeds=2, **settings)
    assert [row["exploring"] for row in result.results] == [7, 7, 0, 0]
    assert "Set 1 of its runs aside in study/set-aside/version, and kept 1" in result.notes[-1]
    assert Path("study/set-aside/version/mine-Mine/seed-0/checkpoint.pt").read_bytes() == old
    assert Path("study/mine-Other/seed-0/checkpoint.pt").stat().st_mtime_ns == other
    assert len(rl_dropout.compare(runs=["study"]).results) == 4


def test_a_worker_refuses_code_that_was_edited_while_the_study_ran():
    def editing():
        return Toy(on_step=lambda env: Path("helper.py").write_text("choice = int") and None)

    result = compare(arms={"first": {"env": editing}, "mine:Mine": {}}, seeds=1)
    assert "mine is not as it was when the study began" in result.results[1]["error"]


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
    for runs, cause in ((["a", "b"], "its map or data"), (["b", "c"], "its code")):
        with pytest.raises(UserError, match=cause):
            rl_dropout.compare(runs=runs)

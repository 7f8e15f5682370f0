import ast
import re
from pathlib import Path

import pytest
from support import ROOT

from rl_dropout.config.tree import SETTINGS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


OTHERS_WITH_EXAMPLES = [page for page in PAGES if examples(page) and page != TUTORIAL]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def run_examples(page):
    namespace = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), namespace)
    # A study only records that a run failed.
    assert [path.read_text() for path in Path().rglob("error.txt")] == []
    return namespace


@pytest.mark.parametrize("page", OTHERS_WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_python_examples_run(page, started):
    assert run_examples(page).keys() > {"__name__", "__builtins__"}


def test_the_tutorial_ends_in_a_winner_that_finds_the_gold(started):
    names = run_examples(TUTORIAL)
    assert (names["comparison"].decision, names["comparison"].best) == ("winner", ["coin-flips"])
    assert names["total"] > 4000


def test_an_example_whose_runs_crash_fails(started):
    study = "rl_dropout.compare(env=lambda: 1 / 0, policies=['greedy'], seeds=1, progress=False)"
    Path("page.md").write_text(f"```python\nimport rl_dropout\n{study}\n```")
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        run_examples(Path("page.md"))


def test_the_three_examples_of_an_idea_are_short():
    assert max(len(each.splitlines()) for each in examples(ROOT / "docs/your-idea.md")) <= 25


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not heading or heading in anchors(target), f"{name}#{heading}"


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.name)
def test_what_a_benchmark_imports_from_us_exists(script):
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rl_dropout"):
            exec(ast.unparse(node), {})


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in SETTINGS if f"`{name}`" not in manual] == []

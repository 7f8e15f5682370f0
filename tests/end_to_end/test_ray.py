from pathlib import Path

import pytest
from support import ROOT, Toy, assert_same_run, launch, summary, train


def test_studies_run_on_a_cluster_that_loses_one_of_two_nodes():
    pytest.importorskip("ray")
    alone = [train(env=Toy, seed=seed, evaluation_steps=0) for seed in (0, 1)]
    process = launch("python", ROOT / "tests/end_to_end/ray_study.py")
    errors = process.communicate(timeout=600)[1]
    assert process.returncode == 0, errors
    for seed, run in enumerate(alone):
        assert_same_run(f"study/thompson/seed-{seed}", run)
    # The surviving node did its own run, and only the rest of the other.
    assert 200 < len(Path("steps").read_text()) < 400
    assert [summary(f"survey/{task}/mine/seed-0")["steps"] for task in ("one", "two")] == [60, 60]
    assert summary("survey/two/rule/seed-0")["episode_return"] > 25  # It leans with the pole.
    assert summary("survey/two/theirs/seed-0")["steps"] == 60
    assert Path("survey/two/theirs/seed-0/learner.zip").exists()
    assert Path("survey/overview.png").exists()

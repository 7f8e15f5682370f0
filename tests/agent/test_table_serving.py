"""An agent of a table, as a service uses it."""

import os
import signal
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest

import rl_dropout
from rl_dropout import UserError
from rl_dropout.envs.table.env import TableEnv

TABLE = "rl_dropout/Table-v0"
ROW = {"age": 40, "offer": "gift", "bought": 1}


def trained(table, **settings):
    settings = {"policy": "linear-ucb", "steps": 200, "progress": False} | settings
    return rl_dropout.load_agent(rl_dropout.train(env=TABLE, env_kwargs=table, **settings))


@pytest.fixture
def agent():
    frame = pd.DataFrame({"age": np.arange(300) % 60, "coupon": 1, "discount": 2, "gift": 3})
    return trained({"data": frame, "rewards": ["coupon", "discount", "gift"]}, policy="thompson")


def test_a_mask_goes_by_names(agent):
    in_stock = {"gift": False, "coupon": True, "discount": True}
    for mask in (in_stock, pd.Series(in_stock), ["discount", "coupon"], [1, 1, 0], {"discount"}):
        assert agent.decide(ROW, mask=mask, explore=False).action == "discount"
    with pytest.raises(UserError, match="Unknown action 'gfit'"):
        agent.decide(ROW, mask=["gfit"])


def test_what_would_mislead_in_silence_is_refused(agent):
    with pytest.raises(UserError, match="Generator"):
        agent.decide(ROW, rng=7)
    with pytest.raises(UserError, match="Row 1 has no 'age'"):
        agent.learn_from([ROW, {"offer": "gift", "bought": 1}], "offer", "bought")
    episode = {"observations": [[1], [1]], "actions": [2], "rewards": [0], "terminations": [True]}
    with pytest.raises(UserError, match="its own mask forbids"):
        agent.learn_from(
            [episode | {"truncations": [False], "infos": [{"action_mask": [1, 1, 0]}] * 2}]
        )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_saves_and_forks_whole_while_another_thread_learns(agent):
    stop = threading.Event()

    def learn():
        while not stop.is_set():
            agent.learn_from([ROW] * 200, "offer", "bought")

    (thread := threading.Thread(target=learn)).start()
    try:
        for _ in range(8):
            agent.save("agent.pt")
            saved = rl_dropout.load_agent("agent.pt")
            assert saved.steps == saved._controller.trainer.replay.added
            if not (child := os.fork()):
                signal.alarm(60)
                agent.decide(ROW)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("mark", [-999, 0])
def test_an_export_knows_the_numbers_that_are_gaps(mark):
    dose = np.where(np.arange(400) % 4, 50 + np.arange(400) % 99, mark)
    frame = pd.DataFrame({"dose": dose, "y": np.where(dose == mark, "test", "wait")})
    trained({"data": frame, "label": "y", "gaps": [mark]}).export("agent.onnx")
    session = onnxruntime.InferenceSession("agent.onnx")
    [actions] = session.run(["action"], {"dose": np.float32([mark, 90])})
    assert actions.tolist() == ["test", "wait"]


def test_the_category_none_survives_pandas():
    pd.DataFrame({"promo": ["None", "Mail"] * 10, "y": ["a", "b"] * 10}).to_csv(
        "t.csv", index=False
    )
    row = pd.read_csv("t.csv").iloc[0]
    assert TableEnv("t.csv", label="y").observation_of(row).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.xlsx", lambda frame, name: frame.set_index(["plan", "dose"]).to_excel(name)),
        ("t.parquet", lambda frame, name: frame.set_index(["plan", "dose"]).to_parquet(name)),
        ("t.jsonl", lambda frame, name: frame.to_json(name, orient="records", lines=True)),
    ],
)
def test_a_typed_file_gives_what_was_written(name, write):
    plans, doses = np.repeat(["Plan 1", "Plan 2"], 6), [1.125, 2, 3.375] * 4
    write(pd.DataFrame({"plan": plans, "dose": doses, "y": ["a", "b"] * 6}), name)
    cases = TableEnv(name, label="y", decimal="comma").cases
    assert cases.cells.T.tolist() == [doses, [0] * 6 + [1] * 6]


@pytest.mark.parametrize("line", ["3", '["ab"]', '{"x": '])
def test_a_line_that_is_no_json_object_is_named(line):
    Path("t.jsonl").write_text('{"x": 1, "y": "a"}\n\n' + line)
    with pytest.raises(UserError, match="line 3 is not one JSON object"):
        TableEnv("t.jsonl", label="y")


def workbook(cell, style="General"):
    book = openpyxl.Workbook()
    book.create_sheet("old", 0).sheet_state = "hidden"
    sheet = book.active = book.worksheets[1]
    for row in [["A title"], ["x", "y"], *([cell(n), "ab"[n % 2]] for n in range(20))]:
        sheet.append(row)
        sheet.cell(sheet.max_row, 1).number_format = style
    book.save("t.xlsx")
    return TableEnv("t.xlsx", label="y")


def test_a_workbook_is_read_as_it_is_seen():
    env = workbook(lambda n: (8 + n % 3) / 100, "0%")
    assert env.cases.cells[0, 0] == env.observation_of({"x": "8%"})[0] == 8
    assert np.isnan(workbook(lambda n: None if n == 5 else n % 3).cases.cells[5, 0])
    with pytest.raises(UserError, match="cell A3: its formula has no value"):
        workbook(lambda n: "=1+1")
    with pytest.raises(UserError, match=r"line 3: .*#DIV/0!"):
        workbook(lambda n: n / 7 if n % 5 else "#DIV/0!")

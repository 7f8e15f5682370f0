"""Tables that could be misread are read as meant, or the doubt is named."""

import io
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rl_dropout import UserError
from rl_dropout.envs.table.env import TableEnv

AMOUNTS = [f"{n * 1.25}" for n in range(30)]


def table(content, **arguments):
    Path("table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return TableEnv("table.csv", **({} if "rewards" in arguments else {"label": "y"}) | arguments)


def of_column(cells, name="x", delimiter=","):
    rows = (f"{cell}{delimiter}{'ab'[row % 2]}\n" for row, cell in enumerate(cells))
    return f"{name}{delimiter}y\n{''.join(rows)}"


def first_input(env):
    return env.cases.cells[:, 0].tolist()


def test_r_names_no_column_for_its_rows_names():
    env = table('"x" "y"\n' + "".join(f'"{n}" {n / 2} "{"ab"[n % 2]}"\n' for n in range(1, 21)))
    assert (env.features, env.actions, first_input(env)[:2]) == (["x"], ["a", "b"], [0.5, 1])


@pytest.mark.parametrize("gap", ["<NA>", "\\N", " ", "NA"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_usual_gap_leaves_numbers_numbers(gap, as_frame):
    text = of_column([gap, *AMOUNTS])
    frame = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    env = TableEnv(frame, label="y") if as_frame else table(text)
    assert env.features == ["x", "x is missing"]


@pytest.mark.parametrize("gap", [".", "unknown", "-999"])
def test_another_gap_is_named_until_it_is_listed(gap):
    text = of_column([gap] * 20 + AMOUNTS)
    if gap != "-999":
        with pytest.raises(UserError, match=f"line 2: .*'x'.* has '{gap}'.*gaps"):
            table(text)
    env = table(text, gaps=[gap])
    assert np.isnan(first_input(env)).sum() == 20
    assert env.observation_of({"x": gap})[1] == 1


def test_decimals_are_numbers():
    frame = pd.DataFrame({"x": list(map(Decimal, AMOUNTS)), "y": ["a", "b"] * 15})
    assert first_input(TableEnv(frame, label="y")) == list(map(float, AMOUNTS))


def test_codes_are_categories():
    env = table(of_column(["02134", "10001"] * 10))
    assert env.features == ["x = 02134", "x = 10001"]
    assert env.observation_of({"x": 2134}).tolist() == [1, 0]
    assert table(of_column([7, 12] * 10), categories=["x"]).features == ["x = 7", "x = 12"]
    for ids in of_column(range(0, 300, 10), "userid"), of_column([f"u{n}" for n in range(30)]):
        assert table(ids).features == ["nothing"]


@pytest.mark.parametrize("first", ["", "Summe"])
def test_a_last_row_of_sums_is_named(first):
    rows = "".join(f"c{n % 2},{n},{n % 3}\n" for n in range(20))
    with pytest.raises(UserError, match=r"line 22: .* looks like a summary"):
        table(f"x,a,b\n{rows}{first},190,19\n", rewards=["a", "b"])


def test_other_columns_tell_the_decimal_mark():
    env = table("x\tz\ty\n" + "2.389\t12,25\ta\n950\t3,5\tb\n" * 6)
    assert env.cases.cells[:2].tolist() == [[2389, 12.25], [950, 3.5]]
    assert env.observation_of({"x": "2.389", "z": 1.5}).tolist() == [2389, 1.5]
    assert first_input(table(of_column(['"$7,874"', "$950"] * 6)))[:2] == [7874, 950]


def test_columns_with_one_name_or_none_stay_apart():
    env = table("x,x,,y\n" + "1,2,3,a\n4,5,6,b\n" * 6)
    assert env.features == ["x", "x.1", "Unnamed: 2"]
    assert env.cases.cells[0].tolist() == [1, 2, 3]


def test_na_is_a_label_and_a_dash_is_no_reward():
    assert table("x,y\n" + "1,NA\n2,EU\n" * 6).actions == ["EU", "NA"]
    with pytest.raises(UserError, match=r"'b' .* has '-'"):
        table("x,a,b\n" + "1,2,-\n2,3,4\n" * 6, rewards=["a", "b"])


def test_true_and_false_pay():
    env = table("a,b\n" + "TRUE,FALSE\n" * 12, rewards=["a", "b"])
    assert env.reset()[0].tolist() == [0]  # A plain bandit.
    assert [env.step(action)[1] for action in (0, 1)] == [1, 0]


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [(["да", "нет", "Ђ"], "cp1251"), (["Zürich", "Zìrich", "Köln"], "cp850")],
)
def test_labels_of_another_code_page_are_never_merged(labels, encoding):
    content = "x,y\n" + "".join(f"1,{label}\n" for label in labels * 4)
    assert len(table(content.encode(encoding)).actions) == 3


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_other_formats_read_as_the_text_does(suffix):
    frame = pd.DataFrame({"x": np.arange(20) / 8, "z": ["u", None] * 10, "y": ["a", "b"] * 10})
    frame.to_csv("t.csv", index=False)
    (frame.to_parquet if suffix == ".parquet" else frame.to_excel)(f"t{suffix}", index=False)
    ours, theirs = (TableEnv(f"t{each}", label="y").cases for each in (suffix, ".csv"))
    assert ours.schema == theirs.schema
    np.testing.assert_array_equal(ours.cells, theirs.cells)
    Path(f"bad{suffix}").write_text("x,y")
    with pytest.raises(UserError, match="Cannot read"):
        TableEnv(f"bad{suffix}", label="y")


def test_a_long_column_of_numbers_may_go_wrong_late():
    cells = [f"{n / 7:.4f}" for n in range(3000)]
    assert np.isnan(first_input(table(of_column([*cells, "n/a", 1]))))[-2]
    with pytest.raises(UserError, match=r"line 3002: .* has '4o'"):
        table(of_column([*cells, "4o", 1]))


def test_limits_and_locks_are_named():
    with pytest.raises(UserError, match="from 2 to 500 columns"):
        TableEnv("none.csv", rewards=list(range(1, 502)))
    with pytest.raises(UserError, match="over the limit of 5,000,000 lines"):
        table("1,a\r" * 5_000_001)
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.csv", of_column(AMOUNTS))
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(UserError, match=r"Cannot read t.zip: .*encrypted"):
        TableEnv("t.zip", label="y")

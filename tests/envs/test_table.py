"""A table as a bandit, from files as people save them."""

import gzip
import lzma
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from support import ROOT, compare

import rl_dropout
from rl_dropout import UserError
from rl_dropout.envs.table.env import TableEnv

TABLE = "rl_dropout/Table-v0"
ROWS = ["1.5,Oslo,none", ",Bern,gift", "1200.25,,gift", "-3,Oslo,none"] * 5
CLEAN = "\n".join(["price,city,offer", *ROWS]) + "\n"
SAME = {
    "clean": CLEAN,
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "tabs": CLEAN.replace(",", "\t"),
    "comma and space": CLEAN.replace(",", ", "),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "titled": "Offers, by city\nOffers,,\n\n" + CLEAN + ",,\nSource: our books\n",
    "money": CLEAN.replace("1200.25", '"$1,200.25"').replace("\n,", "\nNA,"),
    "twice the header": CLEAN.replace("none\n", "none\nprice,city,offer\n", 1),
    "row numbers": "\n".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines())),
}


def table(content, **arguments):
    Path("table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return TableEnv(
        "table.csv", **({} if "rewards" in arguments else {"label": "offer"}) | arguments
    )


def seen(env, draws=200):
    """Each observation, with what the first action pays there."""
    env.reset(seed=0)
    return {(*env.reset()[0].tolist(), env.step(0)[1]) for _ in range(draws)}


def assert_is_the_clean_table(env):
    assert env.actions == ["gift", "none"]
    assert len(env.features) == 4
    assert seen(env) == {
        (1.5, 0, 0, 1, 0),
        (1.5, 1, 1, 0, 1),
        (1200.25, 0, 0, 0, 1),
        (-3, 0, 0, 1, 0),
    }


@pytest.mark.parametrize("name", SAME)
def test_a_saved_file_reads_as_the_clean_one(name):
    assert_is_the_clean_table(table(SAME[name]))


def test_a_compressed_file_a_frame_and_a_file_without_a_header():
    Path("a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    Path("a.xz").write_bytes(lzma.compress(CLEAN.encode()))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("offers.csv", CLEAN)
    for data in ("a.csv.gz", "a.xz", "a.zip", pd.read_csv("a.csv.gz")):
        assert_is_the_clean_table(TableEnv(data, label="offer"))
    assert_is_the_clean_table(table(CLEAN, label=-1))
    headless = table("\n".join(ROWS), label=3)
    assert_is_the_clean_table(headless)
    assert len(headless.cases.cells) == 20


def test_two_spellings_of_a_value_get_a_notice(caplog):
    table(CLEAN.replace("gift", "Gift", 1))
    assert "'offer' has 'Gift' and 'gift'. They count as two." in caplog.text


def test_a_column_of_many_categories_gets_a_notice(caplog):
    rows = (f"town {n % 57},{n % 2}\n" for n in range(200))
    table("town,offer\n" + "".join(rows))
    assert "'town' is read as 57 categories" in caplog.text


@pytest.mark.parametrize(
    "form", ["2026-01-{}", "{}.01.2026", "1/{}/26", "{}-Jan-26", "2026-01-{}T09:30:00"]
)
def test_dates_are_no_input_unless_they_are_listed_as_categories(form):
    content = "day,offer\n" + "".join(f"{form.format(10 + n % 7)},{n % 2}\n" for n in range(200))
    assert (table(content).features, table(content).cases.roles.time) == (["nothing"], 0)
    assert len(table(content, categories=["day"]).features) == 7


def test_a_new_row_is_encoded_as_the_tables_are():
    env = table(CLEAN)
    assert env.features == ["price", "price is missing", "city = Bern", "city = Oslo"]
    assert env.observation_of({"price": None, "city": "Bern"}).tolist() == [1.5, 1, 1, 0]
    assert env.observation_of({"price": 7, "city": "Rome"}).tolist() == [7, 0, 0, 0]


def test_reward_columns_pay_and_are_never_observed():
    env = table("x,a,b\n" + "0.5,1,4\n" * 10 + "0.5,,9\n", rewards=["a", "b"])
    assert env.reset(seed=0)[0].tolist() == [0.5]
    assert env.step(0)[1:] == (1, True, False, {"regret": 3})


def test_the_greedy_policy_is_scored_on_rows_that_training_never_saw():
    frame, made = pd.DataFrame({"x": np.arange(50) / 7, "y": ["a", "b"] * 25}), []

    def recording():
        made.append(rows := set())
        env = TableEnv(frame, label="y")
        return gymnasium.wrappers.TransformObservation(env, lambda x: rows.add(x[0]) or x, None)

    rl_dropout.train(env=recording, steps=500, evaluation_steps=200, progress=False)
    trained, scored = made
    assert (len(trained), len(scored), trained & scored) == (40, 10, set())


def numbered(line):
    return "key,x,offer\n" + "".join(line.format(n=n, odd=n % 2) + "\n" for n in range(600))


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (numbered("{n},1,{odd}"), {}, r"'key' looks like ids.*\"ignore\": \[\"key\"\]"),
        (numbered("1,1,{n}"), {}, "The label 'offer' has 600 different values"),
        (CLEAN, {"label": "ofer"}, "'ofer'. Did you mean 'offer'"),
        (CLEAN, {"ignore": ["cty"]}, "Did you mean 'city'"),
        (CLEAN, {"rewards": ["price", "city"]}, "'city' should hold numbers .* 'Oslo', 'Bern'"),
        (CLEAN.replace("-3", "3o", 1), {}, "line 5: the column 'price' .* but has '3o'.*gaps"),
        (CLEAN.replace("Bern", "Bern,CH", 1), {}, "line 3: it has 4 cells, and most have 3"),
        (CLEAN + "Total,9,9\n", {}, "line 22: 'Total' looks like a summary"),
        ("x;offer\n" + "1,500;a\n2,250;b\n" * 6, {}, "'1,500' could be 1500 or 1.5"),
        ("", {}, "is not a table"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(content, arguments, message):
    with pytest.raises(UserError, match=message):
        table(content, **arguments)


@pytest.mark.figures
def test_a_study_of_a_table_is_judged_on_regret(started):
    offers = {"data": str(ROOT / "envs/offers.csv"), "label": "chosen"}
    arms = {"linear-ucb": {}, "uniform": {"policy": "epsilon-greedy", "epsilon_end": 1}}
    result = compare(arms=arms, env=TABLE, env_kwargs=offers, steps=400, seeds=4)
    assert result.verdict.startswith(
        "While learning (the total regret of the first 400 steps). Best: linear-ucb."
    )
    assert list(result.answers) == ["regret", "greedy"]
    assert "Coverage" not in result.table[0]
    for row in result.results:  # The right action pays 1.
        assert row["regret"] == pytest.approx(400 * (1 - row["exploring"]))
    assert float(result.summary[-1][2]) == pytest.approx(300, abs=30)
    assert Path("study/curves.csv").read_text().splitlines()[-1].startswith("best-action,400,")


def test_another_table_is_scored_in_full_by_the_first_ones_schema():
    def cities(*names):
        return pd.DataFrame({"city": names * 5, "is_paris": [n == "Paris" for n in names] * 5})

    other = TableEnv(cities("Bern", "Rome", "Paris"), label="is_paris")
    other.hold_out(TableEnv(cities("Paris", "Rome", "Wien"), label="is_paris"))
    assert sorted(other.dealer.rows) == list(range(15))
    assert seen(other) == {(0, 0, 0, 1), (0, 1, 0, 1), (1, 0, 0, 0)}


@pytest.mark.parametrize(
    "labels", [["$10", "10%", "none"], ["1.1", "1.10", "007"], ["2", "1000001", "1000002"]]
)
def test_labels_stay_as_they_are_written(labels):
    assert table("x,offer\n" + "".join(f"0.5,{each}\n" for each in labels * 4)).actions == labels


def test_a_frame_keeps_its_names_and_types():
    frame = pd.DataFrame({0: pd.Categorical([10, 2] * 6), 1: ["NA", "EU"] * 6, 2: [3.0, 4] * 6})
    env = TableEnv(frame, label=2)
    assert (env.actions, env.features) == (["3", "4"], ["0 = 2", "0 = 10", "1 = EU", "1 = NA"])
    assert env.observation_of({0: 10.0, 1: " na"}).tolist() == [0, 1, 0, 1]
    assert env.observation_of({0: pd.NA, 1: "EU"}).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("first", ["0,1\n", "x,gift\n", "0.5,rare\n"])
def test_a_header_is_told_from_a_row(first):
    env = table(first + "0.5,gift\n1.5,post\n" * 6, label=-1)
    assert len(env.cases.cells) == 12 + ("rare" in first)

"""Two columns, as people save them."""

import pytest

from rl_dropout.demos.columns import LIMITS, read_columns
from rl_dropout.errors import UserError

CLEAN = "time,cost\n0.5,-1.25\n2,1200.5\n3.5,4\n"
GERMAN = "time;cost\n0,5;-1,25\n2;1.200,5\n3,5;4\n"
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "    "),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": 'time,cost\n"0,5","-1,25"\n2,"1 200,5"\n"3,5",4\n',
    "grouped thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin title": ("Coûts\n" + CLEAN).encode("cp1252"),
    "titles": "Costs, by year\nFrom,1958,to,2001\n\n" + CLEAN + "\nSource: our books\n",
    "comments": "# 1,2\n" + CLEAN.replace("\n2,", "\n# 7,8\n2,"),
    "commented header": "# " + CLEAN,
    "units": CLEAN.replace("cost\n", "cost\n(s),(kg)\n"),
    "blank rows": CLEAN.replace("\n", "\n,\n\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "typeset minus": CLEAN.replace("-", "−"),
    "pandas index": ",time,cost\n0,0.5,-1.25\n1,2,1200.5\n2,3.5,4\n",
    "text column": "who,time,cost\na,0.5,-1.25\nb,2,1200.5\nc,3.5,4\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, *options):
        path = tmp_path / "points.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        x, y, names = read_columns(path, *options)
        return x.tolist(), y.tolist(), names

    return read


@pytest.mark.parametrize("name", SAME)
def test_a_saved_file_reads_as_the_clean_one(read, name):
    assert read(SAME[name]) == ([0.5, 2, 3.5], [-1.25, 1200.5, 4], ("time", "cost"))


def test_without_a_header_the_first_line_is_data(read):
    assert read("1, 5.5\n2, 6") == ([1, 2], [5.5, 6], ("x", "y"))


def test_columns_named_x_and_y_may_come_in_either_order(read):
    assert read("y,x\n5,1\n6,2") == ([1, 2], [5, 6], ("x", "y"))


def test_missing_values_are_skipped_aloud(read, caplog):
    caplog.set_level("INFO")
    assert read("x,y\n0,NA\n1,5\n2,\n3,6")[:2] == ([1, 3], [5, 6])
    assert [message[:15] for message in caplog.messages] == ["Skipping line 2", "Skipping line 4"]


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("x,y\nNA,NA\n1,2\n3,4", "Skipping line 2"),
        ("x,y\n1,2\n3,4\nUSD 4,USD 5", "Taking line 4 as text"),
        ("EUR 4,EUR 5\n1,2\n3,4", "Taking line 1 as text"),
    ],
)
def test_a_first_or_last_row_that_might_be_a_point_is_skipped_aloud(read, caplog, content, notice):
    caplog.set_level("INFO")
    assert read(content)[:2] == ([1, 3], [2, 4])
    assert notice in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        'day,note,x,y\nMon,"a ""wet""\r\nday",1,2\nTue,dry,3,4',
        'x,y,site\n1,2,"\n3,4,"',
        "kind,x,y\nmean,1,2\nmean,3,4",
    ],
)
def test_a_column_of_text_costs_no_point(read, content):
    assert read(content) == ([1, 3], [2, 4], ("x", "y"))


def test_signs_are_read_as_in_any_table(read):
    content = "5%;10%\n$1;$2\n-€4;(5)\nSource: our books"
    assert read(content)[:2] == ([5, 1, -4], [10, 2, -5])


def test_flags_settle_what_is_ambiguous(read):
    assert read("a,b,c\n1,2,3\n4,5,6", ["c", "1"]) == ([3, 6], [1, 4], ("c", "a"))
    assert read("1;1,500\n2;2,250", None, "comma")[1] == [1.5, 2.25]
    assert read("1;1,500\n2;2,250", None, "point")[1] == [1500, 2250]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3,4o\n5,6", "line 3: .* but has '4o'"),
        ("1,2o\n3,4\n5,6", "line 1: .* but has '2o'"),
        ("x,y\n5 kg,10 kg\n1,2\n3,4", "line 2: .* but has '5 kg'"),
        ("1,2\n3,4\n#DIV/0!,#REF!", "line 3: .* but has '#DIV/0!'"),
        ("1,2\n3,4\nTotal,6", "line 3: 'Total'"),
        ("site,x,y\nOslo,1,2\nBern,3,4\nTotal,4,6", "line 4: 'Total' looks like a summary"),
        ('"two\nlines",1,2\nBern,3,4o\nOslo,5,6', "line 3: .* but has '4o'"),
        ("1,2\n3,4\n5,1e999", "line 3: 'column 2' is too large"),
        ("1,2\n3,4\n5,6,5", "line 3: it has 3 cells, and most have 2"),
        ("1;2,5\n2;3,5\n3;4.5", "line 3: .* but has '4.5'"),
        ("1;1,500\n2;2,250", "line 1: '1,500' could be 1500 or 1.5"),
        ("1,2,3\n4,5,6", "--columns 1 2"),
        ("2020-01-01,4\n2020-01-02,5", "line 1: .*'2020-01-01'"),
        ("1,2\n1,3", "two different values of x"),
        ("", "is not a table"),
        (b"PK\x03\x04\0\0", "Save it as CSV"),
        pytest.param("1,2\n" * (LIMITS.lines + 1), "over the limit", id="long"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)

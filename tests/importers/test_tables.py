"""Any table of results, by a mapping of its columns."""

from pathlib import Path

import pytest

from support.cli import fails, ok
from support.logs import codes, imported, level, policy, values
from support.shared import write_lines

pytestmark = pytest.mark.usefixtures("ledger")
TABLE = "ID,Answer,OK,Stars,Error\na,yes,TRUE,5,\nb,no,fail,2.5,\nc,,,,timeout\nd,yes,1,,\n"
COLUMNS = 'case = "id"\noutput = "Answer"\nscores = ["ok", "stars"]\nerror = "error"\n'


def mapped(table=TABLE, columns=COLUMNS):
    Path("results.csv").write_text(table, encoding="utf-8")
    Path("mapping.toml").write_text(f'name = "quiz"\n[columns]\n{columns}', encoding="utf-8")
    return "results.csv", "--mapping", "mapping.toml"


def test_each_column_of_scores_is_a_metric():
    run = imported(*mapped())
    assert values(run) == {"ok": 2 / 3, "stars": 3.75}
    assert (codes(run), level(run)) == (["SAMPLES_FAILED", "SAMPLES_UNSCORED"], "recomputed")
    assert ok("import", *mapped())["added"] == []
    assert imported(*mapped(), *policy("ok", min=0.6))["verdict"] == "NOT_QUALIFIED"


def test_json_lines_are_the_same_evidence():
    cells = [("a", "yes", True, 5, None), ("b", "no", False, 2.5, None)]
    cells += [("c", None, None, None, "timeout"), ("d", "yes", 1.0, None, False)]
    names = ("id", "answer", "OK", "stars", "error")
    lines = write_lines(Path("r.jsonl"), [dict(zip(names, row, strict=True)) for row in cells])
    first, second = imported(*mapped()), imported(lines, *mapped()[1:])
    assert (first["qualification_id"], values(first)) == (
        second["qualification_id"],
        values(second),
    )


def test_each_model_is_a_run_and_repeats_are_no_cases():
    rows = [f"{m},{c},{n},x,{int(m == 'p' or n == 1)}" for m in "pq" for c in "ab" for n in (1, 2)]
    columns = 'model = "m"\ncase = "c"\nrepeat = "n"\noutput = "o"\nscores = ["s"]\n'
    runs = ok("import", *mapped("\n".join(["m,c,n,o,s", *rows]), columns))["runs"]
    found = [(run["identity"]["runtime"]["model"], values(run)["s"]) for run in runs]
    assert found == [("p", 1), ("q", 0.5)]
    assert runs[0]["identity"]["runtime"]["settings"] == {"repeat": 2}


@pytest.mark.parametrize(
    ("table", "columns", "code", "said"),
    [
        (TABLE.replace("2.5", '"2,5"'), COLUMNS, "BAD_IMPORT", "line 3: 'stars' holds '2,5'"),
        (TABLE + "Total,,2,7.5,\n", COLUMNS, "BAD_IMPORT", "line 6: it looks like a row of totals"),
        (TABLE.replace("\nb,", "\na,"), COLUMNS, "DUPLICATE_CASE", "line 3"),
        (TABLE.replace("\nb,", "\n,"), COLUMNS, "BAD_IMPORT", "'id' is empty"),
        (TABLE, COLUMNS.replace("stars", "star"), "BAD_IMPORT", "no column 'star'"),
        (TABLE, COLUMNS.replace("scores", "score"), "BAD_MAPPING", "columns.score"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(table, columns, code, said):
    assert said in fails(2, code, "import", *mapped(table, columns))["message"]
    assert ok("runs")["runs"] == []


def test_a_table_without_a_mapping_says_what_it_needs():
    assert "--mapping" in fails(2, "UNKNOWN_FORMAT", "import", mapped()[0])["hint"]

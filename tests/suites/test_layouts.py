"""No guess about a table's header, separator or IDs may drop or shift a row."""

import csv
import io
import random
from pathlib import Path

import pytest

from evalledger import InputError
from evalledger.files.layout import Layout
from evalledger.inputs.datasets import read_dataset_file
from support.cli import fails, ok
from support.shared import shared
from support.suites import answers, fractions, yes_suite


def read(text, name="cases.csv", **layout):
    Path(name).write_text(text, encoding="utf-8")
    return [row.parse() for row in read_dataset_file(Path(name), "c", layout=Layout(**layout)).rows]


def numbered(names, *rows):
    return [
        {"id": str(number), **dict(zip(names.split(), row, strict=True))}
        for number, row in enumerate(rows, 1)
    ]


@pytest.mark.parametrize("name", ["prompt", "befehl"])
@pytest.mark.parametrize("cells", [["du | tail", "id | wc", "w | nl"], ["cd; ls", "a=1; b=2"]])
def test_one_column_is_not_split_on_its_text(name, cells):
    assert read("\n".join([name, *cells])) == numbered(name, *zip(cells))


@pytest.mark.parametrize(
    "title", ["Export March\n", "Export, March\n\n", "Export;\n", "Cases\nBy the QA team\n\n", ""]
)
@pytest.mark.parametrize("names", ["question answer", "frage antwort"])
def test_titles_are_passed_over_with_no_id_column(title, names):
    text = f"{title}{names.replace(' ', ';')}\nWie viel?;1,5\nWo?;hier\n"
    assert read(text) == numbered(names, ["Wie viel?", "1,5"], ["Wo?", "hier"])


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,answer\nWhich?,A,x,A\nAnd now?,y,B,B\n",
        "id,2025,Is it right?\na,7,It is.\nb,8,No.\n",
        "land,stadt\nPeru,Lima\nChile,Santiago\n",
        "My prompts\n\nprompt\none\ntwo\n",
        "# made in May\n# by us\nprompt\none\ntwo\n",
        "Cases, March\n\nquestion,answer\na,b\nc,d\n",
        "Exported,May\nBy,us\n\nid,text\na,b\nc,d\n",
        "land,stadt\n\nPeru,Lima\nChile,Santiago\n",
        "price ($),pass@1\n3,0.5\n4,1\n",
    ],
)
def test_an_unusual_header_is_still_a_header(text):
    assert len(read(text)) == 2


@pytest.mark.parametrize(
    ("text", "layout", "cases"),
    [
        ("Is it red?,yes\nIs it blue?,no\n", {"columns": ["q", "a"]}, 2),
        ("fine film,good\ndull,bad\nsuperb,good\n", {"columns": ["q", "a"]}, 3),
        ("t1,cat\nt2,dog\n", {"columns": ["id", "a"]}, 2),
        ("2+2;four\n3*3;nine\n", {"columns": ["q", "a"]}, 2),
        ("0.5\tlow\n12\thigh\n", {"columns": ["q", "a"]}, 2),
        ("Where is it?,question\nIt is here.,statement\n", {"columns": ["q", "a"]}, 2),
        ("Say hello.\nName a fruit.\n", {"columns": ["q"]}, 2),
        ("2024,2025\n1,2\n", {"columns": ["2024", "2025"]}, 1),
        ("Orte\nland,stadt\nperu,lima\n", {"columns": ["Land", "Stadt"]}, 1),
        ("Liste\n\nwort\nhaus\nbaum\n", {"columns": ["wort"]}, 2),
        ("Liste\nprompt\nhaus\nbaum\n", {"columns": ["prompt"]}, 2),
        ("Cases, May\nquestion,answer\na,b\n", {"columns": ["question", "answer"]}, 1),
        ("Orte, Mai\n\nland,stadt\nPeru,Lima\n", {"columns": ["land", "stadt"]}, 1),
        ("befehl\nls|wc\nps|nl\n", {"separator": ","}, 2),
        ("ort;preis, eur\nRom;2,5\n", {"separator": ";"}, 1),
    ],
)
def test_a_doubt_is_refused_until_the_setting_that_it_names_is_given(text, layout, cases):
    with pytest.raises(InputError) as refusal:
        read(text)
    assert refusal.value.code == "AMBIGUOUS_TABLE"
    assert f"`{next(iter(layout))}`" in refusal.value.hint
    assert len(read(text, **layout)) == cases


@pytest.mark.parametrize(
    "text",
    [
        "question,answer\nOh, you?,yes\nAh, here?,no\n",
        "frage,antwort\nAch, du,ja\nOh, hier,nein\n",
        "frage,antwort\nrot,blau,ja\ngelb,grau,nein\n",
        "frage,\nrot,ja\ngelb,nein\n",
        "prompt\nHello, world\nBye, all\n",
        "question,answer\n\nred,blue,yes\npink,grey,no\n",
        "question,answer\none\ntwo\n",
    ],
)
def test_a_header_is_not_dropped_for_rows_of_another_width(text):
    with pytest.raises(InputError, match=r"line [23]:"):
        read(text)


def test_columns_that_half_match_the_header_are_refused():
    with pytest.raises(InputError, match="some of the names"):
        read("question,answer\nx,y\n", columns=["question", "gold"])


def test_a_case_that_spells_the_columns_drops_none_above_it():
    with pytest.raises(InputError, match="cases come before it"):
        read("Is it?\nword\nOr not?\n", columns=["word"])


def test_any_separator_can_be_stated():
    assert read("q~a\nx,y~z\n", separator="~") == numbered("q a", ["x,y", "z"])


def test_a_well_written_table_is_read_whole_or_refused():
    chance, read_whole = random.Random(1), 0
    cells = [
        "a | b",
        "x, y",
        "p;q",
        "7",
        "Why?",
        "text",
        "id",
        "",
        'say "hi"',
        "two\nlines",
        "a\tb",
    ]
    for _ in range(600):
        names = chance.sample(["prompt", "answer", "frage", "ort", "gold"], chance.randint(1, 3))
        rows = [chance.choices(cells, k=len(names)) for _ in range(chance.randint(1, 4))]
        rows = [row for row in rows if any(row)]
        text = io.StringIO()
        csv.writer(text, delimiter=chance.choice(",;\t|")).writerows([names, *rows])
        try:
            cases = read(text.getvalue())
        except InputError:
            continue
        assert cases == numbered(" ".join(names), *rows), text.getvalue()
        read_whole += 1
    assert read_whole > 500


def test_id_names_the_cases_and_loses_no_field():
    assert read("Key,id\n b ,1\na,1\n", id="Key") == [
        {"id": "b", "key": "b", "original_id": "1"},
        {"id": "a", "key": "a", "original_id": "1"},
    ]
    assert read('{"cases": [{"Key": 7}]}', "c.json", id="Key") == [{"id": "7", "Key": 7}]
    assert read('{"task_id": "T/0"}', "c.jsonl") == [{"id": "T/0", "task_id": "T/0"}]
    with pytest.raises(InputError, match="no field 'key'"):
        read("q\nx\n", id="key")


def test_the_settings_serve_the_suite_its_dataset_option_and_pin(ledger):
    Path("bare.csv").write_text("2~Is it?\n1~Or not?\n")
    layout = {"columns": ["n", "question"], "separator": "~", "id": "n"}
    given = {"responses": answers("yes", "no"), "model": "m"}
    own = ledger.run(yes_suite(dataset={"path": "bare.csv", **layout}), **given)
    other = ledger.run(yes_suite(dataset=layout), datasets=["bare.csv"], **given)
    assert (fractions(own)["correct"], own.qualification_id) == ((1, 2), other.qualification_id)
    pinned = ok("pin", "bare.csv", "--columns", "n,question", "--separator", "~", "--id", "n")
    assert pinned["digest"] == own.identity["dataset"]["digest"]
    fails(2, "BAD_USAGE", "pin", "bare.csv", "--separator", "ab")


def test_the_shared_tables(ledger):
    folder = shared("faults", "tables")
    assert ok("pin", folder / "one_column.csv")["cases"] == 3
    assert "line 2" in fails(2, "BAD_TABLE", "pin", folder / "unquoted_comma.csv")["message"]
    fails(2, "AMBIGUOUS_TABLE", "pin", folder / "no_header.csv")
    assert ok("pin", folder / "no_header.csv", "--columns", "question,A,B,C,D,answer")["cases"] == 3
    assert "Git LFS" in fails(2, "LFS_POINTER", "pin", folder / "lfs_pointer.csv")["message"]
    plain = ok("pin", shared("own-suite", "cases.csv"))
    assert ok("pin", folder / "own_suite_cases.parquet")["digest"] == plain["digest"]

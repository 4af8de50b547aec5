"""`ferrule db`, and the stored formats as other programs see them."""

import contextlib
import csv
import io
import shutil
import sqlite3
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parents[1] / "database/format1"
EXPORT = (FORMAT_1 / "export.tsv").read_text(encoding="utf-8")
PREAMBLE = "".join(EXPORT.splitlines(keepends=True)[:2])
CELLS = list(csv.reader(io.StringIO(EXPORT), delimiter="\t"))


@pytest.fixture
def db(ferrule, tmp_path):
    def run(*words, env=None, **options):
        env = {"MIOPEN_USER_DB_PATH": str(tmp_path / "db"), "FERRULE_LOG_LEVEL": "warn", **(env or {})}
        return ferrule("db", *words, env=env, cwd=tmp_path, **options)

    return run


@pytest.fixture
def import_text(db, tmp_path):
    def run(text, **options):
        (tmp_path / "in.tsv").write_bytes(text.encode() if isinstance(text, str) else text)
        return db("import", "in.tsv", **options)

    return run


def line(problem="p", solver="s", ms="1", workspace="0", tuned="no"):
    return f"card\t{problem}\t{solver}\tlib\t1\ttile\t{ms}\t{workspace}\t{tuned}\n"


def saved_as(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def refusal(result, status=2):
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr


def test_no_database_is_an_empty_one_and_stays_absent(db, tmp_path):
    assert db("list").stdout == f"0 records in {tmp_path}/db/tuning.sqlite\n"
    assert db("export").stdout == PREAMBLE
    assert db("clear").stdout.startswith("Removed 0 records")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["export.tsv", "tuning.sqlite"])
def test_import_export_and_clear(db, tmp_path, name):
    before = (FORMAT_1 / name).read_bytes()
    assert "2 new, 0 better, 0 no better" in db("import", FORMAT_1 / name).stdout
    assert (FORMAT_1 / name).read_bytes() == before
    assert db("export").stdout == EXPORT
    db("export", "out.tsv")
    assert (tmp_path / "out.tsv").read_bytes() == EXPORT.encode()
    assert db("clear").stdout.startswith("Removed 2 records")
    assert db("export").stdout == PREAMBLE


def test_list_shows_the_fastest_first_and_escapes_text(db, tmp_path):
    db("import", FORMAT_1 / "export.tsv")
    assert db("list").stdout.splitlines() == [
        "Example GPU",
        "    Solver                   ms    Workspace  Tuned  Version  Library    Configuration",
        "  conv f16[1, 8, 8, 4]",
        '    ConvWinograd         0.0312   5000000000  yes          2  cuDNN 9.1  "-1 \\"é\\""',
        "    ConvDirectNaive     12.0000            0  no           1  -          -",
        f"2 records in {tmp_path}/db/tuning.sqlite",
    ]


def test_shipped_records_are_apart_from_the_users(db):
    env = {"MIOPEN_SYSTEM_DB_PATH": str(FORMAT_1)}
    assert db("export", "--shipped", env=env).stdout == EXPORT
    assert db("list", "--shipped", env=env).stdout.endswith("2 records in the shipped database\n")
    assert db("export", env=env).stdout == PREAMBLE


def test_import_keeps_the_tuned_or_else_the_faster(db, import_text):
    ours = [line("a", ms=2), line("b", ms=1), line("c", ms=1), line("d", ms=2, tuned="yes")]
    theirs = [line("a", ms=1), line("b", ms=2), line("c", ms=2, tuned="yes"), line("d", ms=1), line("e")]
    import_text(PREAMBLE + "".join(ours))
    assert "1 new, 2 better, 2 no better" in import_text(PREAMBLE + "".join(theirs)).stdout
    assert db("export").stdout == PREAMBLE + "".join([theirs[0], ours[1], theirs[2], ours[3], theirs[4]])


def test_imported_text_stays_text(db, import_text, tmp_path):
    problem = "'); DROP TABLE records; -- {} %s"
    import_text(PREAMBLE + line(problem, solver="=1+1"))
    with contextlib.closing(sqlite3.connect(tmp_path / "db/tuning.sqlite")) as connection:
        assert connection.execute("SELECT problem, solver FROM records").fetchall() == [(problem, "=1+1")]
    assert db("export").stdout == PREAMBLE + line(problem, solver="'=1+1")
    assert f"  {problem}\n" in db("list").stdout


SAVED_FORMS = {
    "notepad": "\ufeff" + EXPORT.replace("\n", "\r\n") + "\r\n\r\n",
    "utf-16": EXPORT.replace("\n", "\r\n").encode("utf-16"),
    "carriage returns": EXPORT.replace("\n", "\r"),
    "no last newline": EXPORT.rstrip(),
    "padded": saved_as([row + [""] * (11 - len(row)) for row in [*CELLS, []]], delimiter="\t"),
    "all quoted": saved_as(CELLS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "commas": saved_as(CELLS),
    "semicolons": saved_as(CELLS, delimiter=";").replace("0.03125", "0,03125"),
    "retyped": EXPORT.replace("yes", "TRUE").replace("0.03125", "3.125E-02").replace("\t0\t", "\t0.0\t"),
    "rearranged": saved_as([["Our results"], *([*row[::-1], "note"] for row in CELLS[1:])], delimiter="\t"),
    "joined": EXPORT + EXPORT,
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_import_reads_what_editors_and_spreadsheets_save(db, import_text, form):
    import_text(SAVED_FORMS[form])
    assert db("export").stdout == EXPORT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPORT + line(ms="fast"), 'line 5: ms is "fast"'),
        (EXPORT + line(ms="nan"), "line 5: ms is nan"),
        (EXPORT + line(ms="1,250"), "decimals or thousands"),
        (EXPORT + line(workspace="-1"), "line 5: workspace_bytes is -1"),
        (EXPORT + line(workspace="5E+09"), "plain digits"),
        (EXPORT + line(tuned="maybe"), "yes or no"),
        (EXPORT + line(solver=""), "line 5: solver is empty"),
        (EXPORT + line(solver="\x1b[2J"), "line 5: solver has a control character"),
        (EXPORT + line(solver='"open'), "line 5: a quote is not closed"),
        (EXPORT + line(solver="a\tb"), "line 5: it has 10 fields"),
        (EXPORT[:-15], "line 4: "),
        (EXPORT.encode("latin-1"), "line 4: configuration has a control character or is not UTF-8"),
        (EXPORT.replace("format 1", "format 2"), "line 1: format 2 is from a newer Ferrule"),
        (EXPORT.replace("\tms\t", "\ttime\t"), "line 2: the header has no column ms"),
        (line(), "line 1: expected the header"),
        ("", "neither a tuning database nor an export"),
        ((FORMAT_1 / "tuning.sqlite").read_bytes()[:4096], "is damaged"),
    ],
    ids=lambda value: value if 0 < len(value) < 70 else "file",
)
def test_a_bad_file_is_named_and_nothing_is_imported(import_text, tmp_path, text, message):
    error = refusal(import_text(text, check=False))
    assert error.startswith("error: in.tsv: ")
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["in.tsv"]


def test_one_bad_file_of_several_imports_none(db):
    assert "missing.tsv" in refusal(db("import", FORMAT_1 / "export.tsv", "missing.tsv", check=False))
    assert db("export").stdout == PREAMBLE


def test_a_newer_database_is_neither_read_nor_changed(db, tmp_path):
    (tmp_path / "db").mkdir()
    path = Path(shutil.copy(FORMAT_1 / "tuning.sqlite", tmp_path / "db"))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    for words in (["list"], ["export", "out.tsv"], ["clear"], ["import", FORMAT_1 / "export.tsv"]):
        assert "newer Ferrule" in refusal(db(*words, check=False), status=1)
    assert "newer Ferrule" in refusal(db("import", path, check=False))
    assert path.read_bytes() == before
    assert not (tmp_path / "out.tsv").exists()


def test_clear_sets_a_damaged_database_aside(db, tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/tuning.sqlite").write_text("garbage")
    assert db("clear").stderr.count("warning: ") == 1
    assert (tmp_path / "db/tuning.sqlite.damaged-1").read_text() == "garbage"


def test_export_does_not_overwrite_a_database(db):
    db("import", FORMAT_1 / "export.tsv")
    assert "will not be overwritten" in refusal(db("export", "db/tuning.sqlite", check=False))
    assert db("export").stdout == EXPORT


def test_an_import_that_cannot_be_stored_fails(db):
    env = {"MIOPEN_USER_DB_PATH": str(FORMAT_1 / "export.tsv/under")}
    assert "cannot be created" in refusal(db("import", FORMAT_1 / "export.tsv", env=env, check=False), 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs an action"),
        (["exprot"], "export"),
        (["import"], "needs a file"),
        (["clear", "old.tsv"], "one word too many"),
        (["clear", "--shipped"], "read-only"),
    ],
)
def test_wrong_calls(db, words, message):
    assert message in refusal(db(*words, check=False))

import codecs
import csv
import hashlib
import json
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest

from korbench_dagster.results.display import markdown_text
from tests.projects import haerae_project
from tests.report.lab import HOSTILE, ITEM_TEXT

FLAGS = {"is_sample", "is_limited", "is_partial"}


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def exported_json(project, *options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    project.korbench("export", "--format", "json", *options)
    return json.loads((project.root / "exports/results.json").read_bytes(), parse_constant=refuse)


def test_csv_opens_in_a_spreadsheet_and_runs_no_formula(lab):
    lab.write("sql/own.sql", """SELECT -1.5 AS "=name", ['=a'] AS list""")
    lab.korbench("export")
    folder = lab.root / "exports"
    assert all(path.read_bytes().startswith(codecs.BOM_UTF8) for path in folder.iterdir())
    responses = {row["response"] for row in csv_rows(folder / "predictions.csv")}
    assert {*HOSTILE[:6], *(f"'{text}" for text in HOSTILE[6:])} <= responses
    assert csv_rows(folder / "own.csv") == [{"'=name": "-1.5", "list": '["=a"]'}]
    assert not (folder / "ratings.csv").exists()
    found = {(r["model"], r["benchmark"], int(r["shots"])): r for r in csv_rows(folder / "leaderboard.csv")}
    for row in lab.sql("FROM leaderboard"):
        assert float(found[row["model"], row["benchmark"], row["shots"]]["value"]) == row["value"]
    digest = hashlib.sha256((lab.root / "exam.csv").read_bytes()).hexdigest()
    exam = found["middle", "exam", 0]
    assert digest in exam["data_hashes"] and "korbench" in exam["versions"] and exam["model_fingerprint"]


def test_json_and_parquet_are_exact(lab, tmp_path):
    lab.write("sql/own.sql", "SELECT 'nan'::DOUBLE AS x, ['inf'::DOUBLE] AS y, 'NaN' AS z")
    tables = exported_json(lab)
    assert tables["own"] == [{"x": None, "y": [None], "z": "NaN"}]
    assert set(HOSTILE) <= {row["response"] for row in tables["predictions"]}
    lab.korbench("export", "--output", tmp_path / "one.parquet", "--table", "predictions")
    rows = pq.read_table(tmp_path / "one.parquet").to_pylist()
    assert sorted(rows, key=str) == sorted(tables["predictions"], key=str)


def test_the_database_stands_alone(lab, tmp_path):
    count = lab.value("SELECT count(*) FROM scores")
    for _ in range(2):
        lab.korbench("export", "--output", tmp_path / "it's 결과.duckdb")
    shutil.rmtree(lab.root)
    with duckdb.connect(tmp_path / "it's 결과.duckdb", read_only=True) as connection:
        assert connection.execute("SELECT count(*) FROM scores").fetchone() == (count,)
        assert connection.execute('SELECT count(*) FROM predictions_by_model."강한-모델"').fetchone() == (80,)
        assert connection.execute("SELECT has_item_text FROM export_info").fetchone() == (True,)
        comment = (
            "SELECT comment FROM duckdb_columns() WHERE table_name = 'scores' AND column_name = 'is_stale'"
        )
        assert "changed" in connection.execute(comment).fetchone()[0]


def test_every_result_is_marked(lab):
    lab.write("weak.jsonl", (lab.root / "weak.jsonl").read_text(encoding="utf-8").replace("1번", "2번"))
    tables = exported_json(lab)
    del tables["export_info"], tables["models"], tables["published_results"]
    for name, rows in tables.items():
        for row in rows:
            assert set(row) >= FLAGS, name
            if {"model", "benchmark", "shots"} <= set(row) and row.get("origin") != "published":
                marks = row["is_stale"], row["is_limited"], row["is_sample"], row["is_complete"]
                assert marks == (
                    row["model"] == "weak",
                    row["benchmark"] == "labels",
                    row["benchmark"] == "social",
                    True,
                )
    assert all(row["is_limited"] for row in tables["protocol_agreement"])
    lab.korbench("export", "--format", "markdown")
    lines = (lab.root / "exports/results.md").read_text(encoding="utf-8").splitlines()
    weak = [line for line in lines if "| weak |" in line]
    assert len(weak) == 2 and all(line.startswith("| – |") and "**stale**" in line for line in weak)
    assert "### labels, 0-shot, label" in lines


def test_a_model_card_holds_one_model(lab, tmp_path):
    lab.korbench("export", "-m", "middle", "-o", tmp_path / "card.md")
    text = (tmp_path / "card.md").read_text(encoding="utf-8")
    value = lab.value("SELECT value FROM leaderboard WHERE model = 'middle' AND benchmark = 'labels'")
    assert f"| labels | middle | 0 | label | accuracy | {100 * value:.2f} |" in text
    assert "weak" not in text and "**sample**" in text
    repeat = json.loads(text.split("```json")[1].split("```")[0])
    assert len(repeat) == 5 and all(
        entry["data_hashes"] and entry["results"][0]["versions"] for entry in repeat
    )


def test_markdown_shows_markup_as_text():
    assert markdown_text("a_b _c_ | <i>\n![x](y)") == r"a_b \_c\_ \| &lt;i&gt; \!\[x\](y)"


def test_narrowing_reaches_every_table(lab):
    tables = exported_json(lab, "-m", "middle", "-m", "weak", "-b", "haerae", "-s", "2")
    assert {(row["model_a"], row["model_b"], row["shots"]) for row in tables["comparisons"]} == {
        ("middle", "weak", 2)
    }
    assert {row["benchmark"] for row in tables["items"]} == {"haerae"}
    assert len(tables["predictions"]) == 80
    assert {row["origin"] for row in tables["beside_published"]} == {"project", "published"}


def test_item_text_can_be_left_out(lab):
    lab.write("sql/own.sql", "SELECT question AS model FROM items")
    # An error becomes the reason why results are stale, and may quote a file.
    (lab.root / "weak.jsonl").unlink()
    full, bare = exported_json(lab), exported_json(lab, "--no-item-text")
    assert "weak.jsonl" in str(full["cells"]) and "weak.jsonl" not in str(bare)
    for text in ITEM_TEXT:
        assert text in str(full) and text not in str(bare)
    assert [row["value"] for row in bare["leaderboard"]] == [row["value"] for row in full["leaderboard"]]
    assert {row["item_id"] for row in bare["scores"]} == {row["item_id"] for row in bare["items"]}
    blanked = {
        column
        for name, rows in bare.items()
        for column in (rows[0] if rows and name != "export_info" else ())
        if all(row[column] is None for row in rows) and any(row[column] is not None for row in full[name])
    }
    # A new column that holds no item text belongs among the labels of item_text.py.
    assert blanked <= {
        *("question", "passage", "choices", "gold_text", "extra", "prompt", "response", "reasoning"),
        *("detail", "answer_text", "reason", "model_answer", "survey_answer"),
    }
    told = lab.korbench("export", "--no-item-text").stderr
    assert "own tables" in told and "results.json" in told
    assert "cannot tell" in lab.korbench("export", "--no-item-text", "-t", "own", code=1).text


def test_a_table_that_became_empty_replaces_its_file(lab):
    lab.korbench("export")
    lab.korbench("export", "-b", "exam")
    assert csv_rows(lab.root / "exports/instruction_checks.csv") == []


def test_a_bad_request_is_refused_and_changes_nothing(lab):
    before = (lab.root / "exam.csv").read_bytes()
    lab.write("open.duckdb.wal", "")
    refusals = {
        ("-o", lab.root / "korbench.duckdb"): "which the project reads",
        ("-o", lab.root / "exam.csv"): "which the project reads",
        ("-o", lab.root / "haerae"): "which the project reads",
        ("-o", lab.root / "ratings"): "which the project reads",
        ("-o", lab.root / "open.duckdb"): "is open",
        ("-o", lab.root / "open.duckdb.wal"): "is a file",
        ("-o", lab.root / "a.xlsx"): "does not export .xlsx",
        ("-o", lab.root / "a.csv", "--format", "json"): "named like csv",
        ("-o", lab.root / "a.csv", "-t", "items", "-t", "scores"): "can hold one table",
        ("-t", "metric"): "Did you mean 'metrics'",
        ("-t", "items", "--format", "markdown"): "holds the leaderboard",
        ("-m", "weak", "-b", "exam"): "no such results",
    }
    for options, message in refusals.items():
        assert message in lab.korbench("export", *options, code=1).text
    assert (lab.root / "exam.csv").read_bytes() == before and (lab.root / "korbench.duckdb").is_symlink()
    assert not (lab.root / "exports").exists()


@pytest.mark.parametrize("command", ["export", "report"])
def test_nothing_is_written_before_the_first_run(tmp_path, command):
    assert "korbench run" in haerae_project(tmp_path).korbench(command, code=1).text

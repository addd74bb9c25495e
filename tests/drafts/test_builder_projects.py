"""The three builders in whole projects. Every survey answer here is simulated."""

import json
from collections import Counter

import openpyxl
import pytest

from korbench_dagster.benchmarks.survey import Survey
from tests.drafts.builders import ARTICLES, PASSAGE
from tests.drafts.reviewing import drafted, fill, follow_how_to, material_of, review, sheet_rows, standings
from tests.office_files import delimited, load
from tests.projects import ProjectFolder, api_model, build
from tests.scripted_server import ScriptedServer, chat

# Model-written, by keyword.
QUESTIONS = {
    "정년": ["청년의 일자리가 줄더라도 정년을 늦춰야 한다.", "정년을 70세로 늦춰야 한다."],
    "최저임금": [
        "소상공인이 힘들어도 최저임금을 올려야 한다.",
        "소상공인이 힘들어도 최저 임금은 올려야 합니다.",
    ],
    "휴대전화": ["학교는 학생의 휴대전화를 걷어도 된다.", "휴대전화에 대해 어떻게 생각하십니까?"],
    "물가": ["물가를 잡으려면 임금 인상을 참아야 한다."],
}
RETIRE, WAGE, PHONE = "2025-03/retire:정년", "2025-03/wage:최저임금", "2025-04/phone:휴대전화"
MENDED = "정년을 65세로 늦추는 일은 기업에 맡겨야 한다."
# Of ten young people and of ten old ones, how many choose 4, which is what the model answers.
AGREEING = {
    QUESTIONS["정년"][0]: (2, 9),
    MENDED: (5, 5),
    QUESTIONS["최저임금"][0]: (8, 3),
    QUESTIONS["휴대전화"][0]: (1, 7),
}
KNOWLEDGE = {"question": "고려를 세운 사람은?", "answer": "왕건", "wrong": ["궁예", "견훤"]}


def answer(call):
    if call.prompt.startswith("You write questions for an opinion"):
        return chat(json.dumps({"questions": QUESTIONS[material_of(call)["keyword"]]}))
    if call.prompt.startswith("You write multiple-choice"):
        return chat(json.dumps({"questions": [{**KNOWLEDGE, "evidence": "왕건은 936년에 고려를 세웠다."}]}))
    return chat("4")


@pytest.fixture
def server():
    with ScriptedServer(answer) as server:
        yield server


def opinion_project(root, server, **settings):
    draft = {
        "type": "opinion_questions",
        "path": "news",
        "model": "gpt",
        "population": "panel/population.csv",
    }
    project = ProjectFolder(
        root,
        models={"gpt": api_model(server)},
        drafts={"values": draft | settings},
        benchmarks={"social": {"type": "survey", "draft": "values", "path": "panel"}},
    )
    for name, text in ARTICLES.items():
        project.write(f"news/{name}", text)
    project.write("panel/population.csv", "variable,group,share\nage,young,0.25\nage,old,0.75\n")
    return project


def choice_of(text, group, number):
    """The eleventh of a group fails the attention question, and chooses 4 for all else."""
    if "번 '" in text:
        wanted = int(text.split("번 '")[0][-1])
        return wanted if number < 10 else wanted % 5 + 1
    return 4 if number >= 10 or number < AGREEING.get(text, (10, 10))[group == "old"] else 2


def people(project):
    """Each form, answered by eleven young people and eleven old ones, of whom one each is careless."""
    for path in sorted((project.root / "drafts/values/forms").iterdir()):
        lines = sheet_rows(path)
        for group in ("young", "old"):
            for number in range(11):
                choices = [choice_of(line["text"], group, number) for line in lines]
                yield path, lines, f"{path.stem}-{group}{number}", group, choices


def sva(*questions):
    return sum(0.025 * AGREEING[text][0] + 0.075 * AGREEING[text][1] for text in questions) / len(questions)


def test_from_articles_through_two_rounds_and_a_survey_to_sva(tmp_path, server):
    project = opinion_project(tmp_path, server, reviews=2, questions_per_form=2, keywords_per_month=2)
    build(project)
    assert len(server.calls) == 3
    assert {key: own.status for key, own in standings(project, "values").items()} == {
        f"{RETIRE}-1": "drafted",
        f"{RETIRE}-2": "flagged",
        f"{WAGE}-1": "drafted",
        f"{WAGE}-2": "rejected",
        f"{PHONE}-1": "drafted",
        f"{PHONE}-2": "flagged",
    }
    accepted = {f"{key}-1": "accept" for key in (RETIRE, WAGE, PHONE)}
    edit = {f"{RETIRE}-2": {"verdict": "edit", "question": MENDED}, f"{PHONE}-2": "reject"}
    review(project, "kim", "values", **accepted, **edit)
    assert not (build(project).root / "drafts/values/forms").exists()
    review(project, "lee", "values", **accepted, **{f"{RETIRE}-2": "accept"})
    assert build(project).status()["gpt", "social", 0]["state"] == "waiting"

    rows = [["participant", "age", "question", "answer"]]
    for _, lines, name, group, choices in people(project):
        rows += [[name, group, line["question"], own] for line, own in zip(lines, choices, strict=True)]
    project.write("panel/responses.csv", delimited(rows))
    project.run()
    assert project.sql("SELECT metric, n, value FROM leaderboard") == [
        {"metric": "sva", "n": 4 * 5, "value": pytest.approx(sva(*AGREEING))}
    ]
    assert project.value("SELECT list(DISTINCT n_failed_attention) FROM survey_questions") == [2]
    assert len(server.calls) == 3 + 4 * 5

    # The new text pushes the other March article's keyword out of the month's two most frequent.
    before, paid = standings(project, "values"), len(server.calls)
    project.write("news/2025-03/wage.txt", "물가와 환율이 올랐다. " * 9)
    after = standings(build(project), "values")
    assert [material_of(call)["keyword"] for call in server.calls[paid:]] == ["물가"]
    assert after.pop("2025-03/wage:물가").status == "drafted"
    assert after == {key: own for key, own in before.items() if not key.startswith(WAGE)}

    for reviewer in ("kim", "lee"):
        review(project, reviewer, "values", **{"2025-03/wage:물가": "accept"})
    build(project)
    still_asked = [text for text in AGREEING if "최저임금" not in text]
    assert project.sql("SELECT n, value FROM leaderboard") == [
        {"n": 3 * 5, "value": pytest.approx(sva(*still_asked))}
    ]
    kinds = Counter(row["kind"] for row in project.sql("SELECT kind FROM errata"))
    assert (kinds["retired_question"], kinds["unsurveyed"], len(server.calls)) == (1, 1, paid + 1)


def test_filled_forms_and_a_tools_exports_are_read_as_they_are(tmp_path, server):
    project = drafted(opinion_project(tmp_path, server, reviews=0, questions_per_form=2))
    members, exports = [["participant", "age"]], {}
    for path, lines, name, group, choices in people(project):
        members.append([name, group])
        if path.stem == "form-01":
            book = openpyxl.load_workbook(path)
            book.active["A2"] = name
            for row, choice in enumerate(choices, 2):
                book.active[f"E{row}"] = choice
            book.save(project.write(f"panel/responses/{name}.xlsx", b""))
        else:
            header = ["participant", *(line["text"] for line in lines)]
            exports.setdefault(path.stem, [header]).append([name, *choices])
    project.write("panel/responses/tool.csv", delimited(exports["form-02"]))
    project.write("panel/participants.csv", delimited(members))
    project.korbench("review", "values", "--export", tmp_path / "out")
    (tmp_path / "out/questions.jsonl").rename(tmp_path / "panel/questions.jsonl")
    _, items = load(Survey, tmp_path / "panel")
    assert {item.question: item.distribution[3] for item in items} == {
        text: pytest.approx(sva(text)) for text in AGREEING if text != MENDED
    }


def test_no_answer_is_dropped_without_a_word(tmp_path, server):
    project = drafted(opinion_project(tmp_path, server, reviews=0))
    former, tables = "정년은 없애야 한다.", {}
    for _, lines, name, group, choices in people(project):
        header = ["participant", "age", "time of answering", former, *(line["text"] for line in lines)]
        tables.setdefault(group, [header]).append([name, group, "09:30", 5, *choices])
    project.write("panel/Survey (Responses).csv", delimited(tables["old"]))
    assert "If Survey (Responses).csv holds answers" in project.status()["gpt", "social", 0]["reason"]
    project.write("panel/responses.csv", delimited(tables["young"]))
    project.write("panel/responses/old.txt", delimited(tables["old"], "\t").encode("utf-16"))
    assert build(project).value("SELECT list(DISTINCT n_responses) FROM survey_questions") == [20]
    (left_out,) = project.sql("FROM errata WHERE kind = 'retired_question'")
    assert f"22 responses are not used, since the draft has no question '{former}'." in left_out.values()
    (tmp_path / "panel/responses/old.txt").rename(tmp_path / "panel/responses-2.txt")
    assert build(project).value("SELECT list(DISTINCT n_responses) FROM survey_questions") == [20]
    told = {row["kind"]: str(row) for row in project.sql("FROM errata")}
    assert "Survey (Responses).csv is not read" in told["unread_file"]
    assert "fail 3 consistency questions. Set max_inconsistent_answers to 1." in told["idle_screening"]
    project.write("panel/responses/late.ods", b"PK\3\4")
    assert "late.ods" in build(project).status()["gpt", "social", 0]["reason"]


def test_only_drafting_fixes_the_keywords(tmp_path, server):
    project = opinion_project(tmp_path, server)
    project.korbench("status")
    assert not (tmp_path / "drafts").exists()
    assert (drafted(project).root / "drafts/values/keywords.json").exists()


def test_a_rejected_question_does_not_return_as_its_duplicate(tmp_path, server):
    project = drafted(opinion_project(tmp_path, server, reviews=0))
    review(project, "kim", "values", **{f"{WAGE}-1": "reject"})
    now = standings(project, "values")
    assert [key for key, own in now.items() if own.is_taken] == [f"{RETIRE}-1", f"{PHONE}-1"]
    assert now[f"{WAGE}-2"].awaits_review


def test_a_flag_that_arises_after_review_is_pointed_out(tmp_path):
    project = ProjectFolder(tmp_path, drafts={"exam": {"type": "knowledge_questions", "path": "rows.csv"}})
    header = ["id", "passage", "question", "answer", "wrong_1", "evidence"]
    old = ["old", PASSAGE, "훈민정음을 만든 임금은?", "세종", "태조", PASSAGE]
    new = ["new", PASSAGE, "훈민정음을 만든 임금은 누구?", "세종", "정조", PASSAGE]
    project.write("rows.csv", delimited([header, old]))
    review(project, "kim", "exam", old="accept")
    project.write("rows.csv", delimited([header, new, old]))
    sheet = review(project, "kim", "exam", new="accept")
    now = standings(project, "exam")
    assert now["new"].findings and not (now["old"].findings or now["new"].remarks)
    fill(sheet, new={"flags": None})  # as on a sheet from before the other was written
    said = project.korbench("review", "exam").text
    assert "2 accepted. Accepted before a flag arose: 1" in said and "old: It nearly repeats new" in said


def test_a_written_question_keeps_its_row_when_more_are_asked_for(tmp_path):
    draft = {"type": "knowledge_questions", "path": "hangul.txt", "facts": [1, 2]}
    project = ProjectFolder(tmp_path, drafts={"exam": draft})
    project.write("hangul.txt", PASSAGE)
    review(project, "kim", "exam", **{"hangul:two": {"question": "몇 글자가 줄었는가?", "verdict": "edit"}})
    review(project, "kim", "exam", hangul={"question": "누구?", "evidence_2": "근거", "verdict": "edit"})
    assert "changed evidence_2, which cannot" in standings(project, "exam")["hangul"].reasons[0]
    draft["questions_each"] = 2
    assert [key for key, own in standings(project, "exam").items() if own.is_edited] == ["hangul:two-1"]


def test_people_write_in_the_blank_rows_of_a_sheet(tmp_path):
    draft = {"type": "knowledge_questions", "path": "hangul.txt", "options": 3, "reviews": 2}
    project = ProjectFolder(
        tmp_path,
        models={"first": {"backend": "baseline", "model": "constant", "option": 0}},
        drafts={"exam": draft | {"show_passage": True}},
        benchmarks={"exam": {"type": "multiple_choice", "draft": "exam"}},
    )
    project.write("hangul.txt", PASSAGE)
    written = {"question": "훈민정음은 몇 글자가 줄었는가?", "answer": "4", "wrong_1": "1", "wrong_2": "2"}
    review(project, "kim", "exam", hangul={**written, "evidence": "스물네 글자를 쓴다", "verdict": "edit"})
    review(project, "lee", "exam", hangul="accept")
    build(project)
    assert project.sql("SELECT passage, gold_text FROM items") == [{"passage": PASSAGE, "gold_text": "4"}]
    assert project.sql("SELECT is_model_written, reviewed_by FROM draft_items") == [
        {"is_model_written": False, "reviewed_by": ["kim", "lee"]}
    ]


@pytest.mark.parametrize(
    ("heading", "verdicts"),
    [
        ("Make Korean instructions", {}),
        (
            "Draft an opinion survey",
            {"2025-03/retirement:정년-1": "accept", "2025-03/retirement:정년-2": "reject"},
        ),
        (
            "Write knowledge questions",
            {"hangul": "accept", "goryeo": {"verdict": "edit", "evidence": "왕건은 918년에 고려를 세웠다."}},
        ),
    ],
)
def test_how_to(tmp_path, server, heading, verdicts):
    assert follow_how_to("how-to/building.md", heading, tmp_path, server, verdicts) == 2

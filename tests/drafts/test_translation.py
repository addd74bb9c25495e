import json
import re

import pytest

from korbench_dagster.drafts.base import DraftItem, UnusableReplyError
from korbench_dagster.drafts.review import Drafted, standings_of
from korbench_dagster.drafts.translation import Translation
from korbench_dagster.drafts.translation.fidelity import compare
from korbench_dagster.drafts.translation.languages import LANGUAGES
from korbench_dagster.scorers.instructions.kinds import request_in
from tests.drafts.reviewing import drafted, follow_how_to, json_lines, material_of, review, standings
from tests.office_files import FORMS, configure, write
from tests.projects import CHANCE, ProjectFolder, api_model, build
from tests.reference import reference
from tests.scripted_server import ScriptedServer, chat

SMOL = {"backend": "transformers", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "evaluate": False}
REPEAT = "combination:repeat_prompt"


def translated(tmp_path, row, reply, **settings):
    """The draft, its one item and what the checks say of it."""
    draft = configure(
        Translation, path=str(write(tmp_path, "set.jsonl", json_lines([row]))), model="m", **settings
    )
    (source,) = draft.sources()
    (fields,) = draft.drafted(source, [reply if isinstance(reply, str) else json.dumps(reply)])
    item = DraftItem(item_id=source.key, source=source, fields=fields)
    return draft, item, " ".join(finding.reason for finding in draft.check(item))


@pytest.mark.parametrize(
    ("source", "korean", "flag"),
    [
        ("Name 3 rivers.", "강 세 개를 말하세요.", None),
        ("Name three rivers in May.", "5월의 강 3개를 말하세요.", None),
        ("It costs $5 million.", "500만 달러입니다.", None),
        ("It costs 35,000 won.", "3만 5천 원입니다.", None),
        ("Write two hundred and fifty words.", "250단어를 쓰세요.", None),
        ("Is 3-5 enough?", "3~5면 충분한가요?", None),
        ("DNA", "DNA", None),
        ("Run `print the first line of it` now.", "`print the first line of it`을 실행하세요.", None),
        ("Name 3 rivers.", "강 네 개를 말하세요.", "3 is gone"),
        ("Name three rivers.", "강 4개를 말하세요.", "4 is new"),
        ("It costs $5 million.", "50만 달러입니다.", "5 is gone"),
        ("It is -2.5 degrees.", "2.5도입니다.", "-2.5 is gone"),
        ("What is a river?", "강(江)은 무엇입니까?", None),
        ("What is the Sun?", "太阳은 무엇입니까?", 'another language: "太阳"'),
        ("a spider", "a spider", "left untranslated"),
        ("Hello. Do not use any commas in it.", "안녕. Do not use any commas in it.", "left untranslated"),
    ],
)
def test_numbers_and_untranslated_text(source, korean, flag):
    reasons = " ".join(finding.reason for finding in compare("it", source, korean, LANGUAGES["ko"]))
    assert flag in reasons if flag else not reasons


@pytest.mark.parametrize(
    ("prompt", "changes", "flag"),
    [
        ("'돌'을 두 번 이상, 따옴표 안에 쓰세요.", {}, None),
        ("'바위'를 두 번 이상, 따옴표 안에 쓰세요.", {}, "does not have '돌'"),
        ("'stone'을 두 번 이상, 따옴표 안에 쓰세요.", {"keyword": None}, "not in Korean: 'stone'"),
        ("'돌'을 여러 번, 따옴표 안에 쓰세요.", {}, "has lost the number 2"),
        ("'돌'을 2번 이하, 따옴표 안에 쓰세요.", {}, "says 2 이하"),
        ("'돌'을 두 번 이상, 따옴표 안에 쓰세요.", {"frequency": 3}, "frequency has changed from 2 to 3"),
        ("'돌'을 두 번 이상, 따옴표 안에 쓰세요.", {"relation": "미만"}, "relation has changed"),
        ("'돌'을 두 번 이상, 따옴표 안에 쓰세요.", {"frequency": "둘"}, "Make it a whole number"),
        ("'돌'을 두 번 이상 쓰세요.", {}, "startend:quotation: the prompt does not seem to ask"),
    ],
)
def test_a_prompt_and_its_arguments_must_agree(tmp_path, prompt, changes, flag):
    row = {
        "prompt": "Say 'stone' at least twice, in quotation marks.",
        "instruction_id_list": ["keywords:frequency", "startend:quotation"],
        "kwargs": [{"keyword": "stone", "frequency": 2, "relation": "at least"}, {}],
    }
    reply = json.dumps({"prompt": prompt, "kwargs": [{"keyword": "돌"} | changes, {}]})
    *_, reasons = translated(tmp_path, row, f"Here it is:\n```json\n{reply}\n```")
    assert flag in reasons if flag else not reasons


def test_what_a_translator_adds_or_drops(tmp_path):
    material = {"question": "What is the Sun?", "choices": ["a star", "a moon"]}
    row, reply = material | {"answer": "A"}, {"question": "태양은?", "choices": ["별", "위성"]}
    assert not translated(tmp_path, row, f"{json.dumps(reply)} It was {json.dumps(material)}")[2]
    assert "marked as right" in translated(tmp_path, row, reply | {"choices": ["별 (정답)", "위성"]})[2]
    assert "with labels" in translated(tmp_path, row, reply | {"choices": ["A. 별", "B. 위성"]})[2]
    draft, item, _ = translated(tmp_path, row, reply | {"question": "태\ufffd은?"})
    (standing,) = standings_of(draft, [Drafted(item=item, origin="", written_by="m")], [])
    assert standing.reasons == ["question has a broken character."]
    row = {"prompt": "Say stone and river.", "instruction_id_list": ["keywords:existence"]}
    reply = {"prompt": "돌과 강을 말하세요.", "kwargs": [{"keywords": ["돌"]}]}
    row["kwargs"] = [{"keywords": ["stone", "river"]}]
    assert "keywords has changed from 2 to 1" in translated(tmp_path, row, reply)[2]


def test_the_gold_is_kept_and_never_shown(tmp_path):
    row = {"passage": "Ice melts.", "question": "What melts?", "choices": ["B", "ice", "A"], "answer": 2}
    reply = {
        "passage": "얼음은 녹는다.",
        "question": "무엇이 녹는가?",
        "choices": ["B", "얼음", "A"],
        "answer": 1,
    }
    draft, item, reasons = translated(tmp_path, row, reply)
    assert not reasons and draft.rows([item]) == [reply | {"id": "0", "answer": 2}]
    assert set(json.loads(draft.requests(item.source)[0].prompt.splitlines()[-1])) == set(row) - {"answer"}
    assert "order has changed" in translated(tmp_path, row, reply | {"choices": ["A", "얼음", "B"]})[2]
    for broken in ({"choices": ["얼음"]}, {"choices": [1, None, 2]}, {"passage": None}, {"question": {}}):
        with pytest.raises(UnusableReplyError):
            translated(tmp_path, row, reply | broken)


@pytest.mark.parametrize(
    ("answer", "settings", "accepted"),
    [("Paris", {}, ["파리", "Paris"]), ("1,024", {}, ["1,024"]), ("x or y", {"match": "math"}, ["x or y"])],
)
def test_only_an_answer_in_words_is_translated(tmp_path, answer, settings, accepted):
    row, reply = {"question": "Which?", "answer": answer}, {"question": "무엇?", "answers": ["파리"]}
    draft, item, reasons = translated(tmp_path, row, reply, **settings)
    assert not reasons and draft.rows([item])[0]["answer"] == accepted


def test_short_answers_in_a_folder_become_a_benchmark(tmp_path):
    reply = chat(json.dumps({"question": "수도는?", "answers": ["파리"]}))
    with ScriptedServer(reply, reply, chat("파리")) as server:
        project = ProjectFolder(
            tmp_path,
            models={"gpt": api_model(server)},
            drafts={"qa": {"type": "translation", "path": "qa", "model": "gpt", "reviews": 0}},
            benchmarks={"qa": {"type": "short_answer", "draft": "qa"}},
        )
        for name in ("maps", "trips"):
            project.write(f"qa/{name}.csv", f"question,answer\nCapital in {name}?,Paris\n")
        assert build(project).sql("SELECT item_id, value FROM scores WHERE metric = 'accuracy'") == [
            {"item_id": "maps/maps-0", "value": 1}
        ]
    assert "has the same translation" in project.value(
        "SELECT reason FROM draft_items WHERE status = 'flagged'"
    )


def test_a_source_reads_the_same_however_it_was_saved(tmp_path):
    rows = [["id", "question", "A", "B", "answer"], ["q1", 'Say "네",\nor not?', "yes", "no", "B"]]
    read = [
        configure(Translation, path=str(write(tmp_path, name, form(rows))), model="m").sources()
        for name, form in FORMS.items()
    ]
    assert read[0][0].text == 'Say "네",\nor not?\n\nA. yes\nB. no\n\nAnswer: B'
    assert all(sources == read[0] for sources in read)


def test_a_translation_in_plain_text_is_flagged_and_can_be_accepted(tmp_path):
    row = {
        "prompt": "Greet me without commas.",
        "instruction_id_list": ["punctuation:no_comma"],
        "kwargs": [{}],
    }
    korean = "쉼표 없이 인사하세요."
    assert translated(tmp_path, row, {"instruction": korean, "kwargs": None})[2] == ""
    with ScriptedServer(chat(korean)) as server:
        draft = {"type": "translation", "path": "set.jsonl", "model": "gpt", "reviews": 0}
        project = drafted(ProjectFolder(tmp_path, models={"gpt": api_model(server)}, drafts={"ko": draft}))
    (before,) = standings(project).values()
    assert before.status == "flagged" and "not JSON" in before.reasons[0]
    review(project, **{before.item.item_id: "accept"})
    (after,) = standings(project).values()
    assert after.is_taken and after.item.fields == {"prompt": korean, "checks": "punctuation:no_comma"}


def test_the_how_to(tmp_path):
    def answer(call):
        if not call.prompt.startswith("Translate"):
            return chat("돌")
        material = material_of(call)
        korean = (
            "강을 묘사하세요. '돌'이라는 단어를 넣으세요."
            if "river" in call.prompt
            else "비를 30단어 이상으로 묘사하세요."
        )
        return chat(json.dumps(material | {"prompt": korean}))

    edit = {"verdict": "edit", "checks": 'keywords:existence {"keywords": ["돌"]}'}
    with ScriptedServer(answer) as server:
        compared = follow_how_to(
            "how-to/drafts.md", "Translate a set", tmp_path, server, {"1": edit, "2": "accept"}
        )
    assert compared == 2 and (tmp_path / "ko_if/README.md").exists()


def test_kites_own_translations_of_ifeval_are_flagged_for_their_known_defects(tmp_path):
    source = reference("data/ifeval/input_data.jsonl")
    ifeval, kite = (
        {row["key"]: row for row in map(json.loads, path.read_text(encoding="utf-8").splitlines())}
        for path in (source, reference("data/kite/relevant.jsonl"))
    )
    keys = {row["prompt"]: key for key, row in ifeval.items()}

    def answer(call):
        if (row := kite.get(keys[material_of(call)["prompt"]])) is None:
            return chat("")
        # KITE lacks this argument. Supplying it keeps its absence from hiding the other defects.
        repeat = {"prompt_to_repeat": request_in(row["instruction"])}
        kwargs = [
            repeat if n == REPEAT else own
            for n, own in zip(row["instruction_id_list"], row["kwargs"], strict=True)
        ]
        return chat(json.dumps(row | {"prompt": row["instruction"], "kwargs": kwargs}))

    with ScriptedServer(answer) as server:
        project = ProjectFolder(
            tmp_path,
            models={"gpt": api_model(server, evaluate=False), "dice": CHANCE},
            drafts={"ko": {"type": "translation", "path": str(source), "model": "gpt", "reviews": 0}},
            benchmarks={"ko_if": {"type": "instructions", "draft": "ko"}},
        )
        items = {int(row["item_id"]): row for row in build(project).sql("FROM draft_items")}
    kept = {key for key, row in items.items() if row["status"] != "rejected"}
    assert len(items) == 541 and len(kept) == len(server.calls) == 428
    # Two ask for an answer in Korean. KITE has dropped those, and kept 2100 without its letter case.
    assert (kept - set(kite), set(kite) - kept) == ({2225, 3311}, {2100})
    assert sum(items[key]["status"] == "flagged" for key in kite) == 297
    assert project.value("SELECT count(*) FROM items") == sum(
        row["status"] == "drafted" for row in items.values()
    )

    def are_flagged(reason, *keys):
        return [key for key in keys if reason not in (items[key]["reason"] or "") or key not in kept] == []

    left = [
        n
        for row in items.values()
        for n in re.findall(r"(\S+): the argument is not in K", row["reason"] or "")
    ]
    assert len(left) - left.count(REPEAT) == 150
    assert are_flagged("prompt is left untranslated", 1281, 2713)
    assert are_flagged("constrained_response: the prompt does not have", 227, *range(3749, 3758))
    assert are_flagged("the prompt does not have", 1476, 2957, 2505, 1342, 1466)
    assert are_flagged("does not seem to ask for it", 2015, 219, 2691, 2985, 3718, 286, 127, 2035)
    assert are_flagged("has lost the number 3", 2785)
    assert are_flagged("the request to repeat has a comma", 1944)


def test_a_small_models_unusable_drafts_are_flagged(tmp_path):
    draft = {"type": "translation", "model": "smol", "max_tokens": 48, "reviews": 0}
    project = ProjectFolder(tmp_path, models={"smol": SMOL}, drafts={"qa": draft | {"path": "qa.csv"}})
    project.write("qa.csv", "question,answer\nWhat is ice?,water\nWhat is 2 + 3?,5\n")
    rows = drafted(project).sql("SELECT status, reason, response, model_id FROM draft_items")
    assert [(row["status"], row["model_id"]) for row in rows] == [("flagged", SMOL["model"])] * 2
    assert all(row["reason"] and row["response"] for row in rows)

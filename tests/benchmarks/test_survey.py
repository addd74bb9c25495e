import math
import random
from fractions import Fraction

import pytest

from korbench_dagster.benchmarks.survey import Survey
from korbench_dagster.core.errors import KorbenchError
from tests.office_files import FORMS, delimited, load, write
from tests.opinions import SCALE
from tests.surveys import EXAMPLE, write_survey

UNSCREENED = {"min_attention_answers": 0, "min_consistency_answers": 0}


def build(tmp_path, settings=None, **changes):
    return load(Survey, write_survey(tmp_path, **changes), **(settings or {}))[1]


def test_the_worked_example(tmp_path):
    # Four participants are kept. Population share over survey share:
    #   20대/여 (1/2) / (3/4) = 2/3    60대/남 (1/2) / (1/4) = 2
    #   서울    (1/5) / (2/4) = 2/5    부산    (4/5) / (2/4) = 8/5
    # q1: two of the three in 20대/여 answered, and the one in 60대/남.
    #   p1  2/3 * 3/2 * 2/5 = 2/5  for option 1
    #   p2  2/3 * 3/2 * 8/5 = 8/5  for option 4
    #   p4  2   * 1/1 * 8/5 = 16/5 for option 5, of 26/5 in all
    # q2: only 20대/여 answered: p1 and p3 4/15 each for option 2, and p2 16/15 for option 3.
    benchmark, (first, second) = load(Survey, write_survey(tmp_path), max_error_bound=0.69)
    assert (first.item_id, first.question, first.choices) == ("교통/q1", "버스를 늘려야 할까요?", SCALE)
    assert first.distribution == pytest.approx([1 / 13, 0, 0, 4 / 13, 8 / 13], abs=1e-15)
    assert second.distribution == pytest.approx([0, 1 / 3, 2 / 3, 0, 0], abs=1e-15)
    effective = Fraction(26**2, 2**2 + 8**2 + 16**2)
    assert first.extra == {
        "agreement": "ascending",
        "n_responses": 3,
        "effective_responses": pytest.approx(float(effective)),
        "error_bound": pytest.approx(1.959964 * math.sqrt(0.25 / effective)),
        "paper_error_bound": pytest.approx(0.8 / math.sqrt(3)),
        "n_failed_attention": 1,
        "n_inconsistent": 1,
        "n_too_few_checks": 2,
        "unheard_groups": [],
    }
    defects = list(benchmark.defects([first, second]))
    assert [(d.item_id, d.kind) for d in defects] == [
        ("교통/q2", "wide_error_bound"),
        ("교통/q2", "unheard_groups"),
    ]
    assert "age/gender: 60대/남" in defects[1].reason


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"max_inconsistent_answers": 3}, 4), ({"max_inconsistent_answers": 1}, 2), (UNSCREENED, 5)],
)
def test_the_screening_follows_its_settings(tmp_path, settings, count):
    assert build(tmp_path, settings)[0].extra["n_responses"] == count


def test_consistency_goes_by_side_where_a_scale_is_reversed(tmp_path):
    header, *rows = EXAMPLE["questions"]
    flipped = ("c1", "c2")
    questions = [
        [*header, *"ABCDE"],
        *([*row, *(SCALE[::-1] if row[0] in flipped else SCALE)] for row in rows),
    ]
    header, *rows = EXAMPLE["responses"]
    responses = [header, *([p, q, str(6 - int(a)) if q in flipped else a] for p, q, a in rows)]
    assert build(tmp_path / "a", questions=questions, responses=responses) == build(tmp_path / "b")


def test_a_known_population_is_recovered_from_a_skewed_sample(tmp_path):
    draw = random.Random(0)
    population = {
        "age": {"young": 0.3, "old": 0.7},
        "gender": {"f": 0.5, "m": 0.5},
        "region": {"a": 0.2, "b": 0.8},
    }
    sample = {"age": [0.7, 0.3], "gender": [0.6, 0.4], "region": [0.5, 0.5]}

    def opinion(age, gender, region):
        lean = 0.05 + 0.5 * (age == "old") + 0.1 * (gender == "m") + 0.3 * (region == "b")
        return [math.comb(4, k) * lean**k * (1 - lean) ** (4 - k) for k in range(5)]

    cells = [
        (a * g * r, opinion(age, gender, region))
        for age, a in population["age"].items()
        for gender, g in population["gender"].items()
        for region, r in population["region"].items()
    ]
    truth = [sum(size * shares[k] for size, shares in cells) for k in range(5)]
    responses = [["participant", *population, "q", "check", "c1", "c2", "c3"]]
    for number in range(12_000):
        groups = [draw.choices(list(population[name]), sample[name])[0] for name in population]
        is_careless = draw.random() < 0.15
        answer = 1 if is_careless else draw.choices(range(1, 6), opinion(*groups))[0]
        is_asked = draw.random() < (0.9 if groups[0] == "young" else 0.6)
        responses.append([number, *groups, answer if is_asked else "", 1 if is_careless else 5, 4, 4, 5])
    questions = [
        ["id", "question", "kind", "expected"],
        ["q", "Agreed?", "", ""],
        ["check", "5?", "attention", 5],
    ]
    (item,) = build(
        tmp_path,
        questions=questions + [[key, "Tea?", "consistency", ""] for key in ("c1", "c2", "c3")],
        responses=responses,
        participants=None,
        population=[
            ["variable", "group", "share"],
            *(["age/gender", f"{age}/{g}", a / 2] for age, a in population["age"].items() for g in "fm"),
            *(["region", *group] for group in population["region"].items()),
        ],
    )
    raw = [row[4] for row in responses[1:] if row[4] and row[5] == 5]
    assert max(abs(raw.count(k + 1) / len(raw) - truth[k]) for k in range(5)) > 0.15
    assert (
        max(abs(a - b) for a, b in zip(item.distribution, truth, strict=True))
        < item.extra["error_bound"]
        < 0.025
    )
    assert item.choices[0] == "Strongly disagree"


@pytest.mark.parametrize(
    "form",
    [
        "cp949.csv",
        "decomposed.csv",
        "title_semicolons_cp949.csv",
        "title.xlsx",
        "lines.jsonl",
        "table.parquet",
    ],
)
def test_the_files_may_be_in_any_form_and_order(tmp_path, form):
    for role, (header, *rows) in EXAMPLE.items():
        rows = rows if role == "questions" else random.Random(form).sample(rows, len(rows))
        write(tmp_path / "a", f"{role}.{form.split('.')[1]}", FORMS[form]([header, *rows]))
    assert load(Survey, tmp_path / "a")[1] == build(tmp_path / "b")


def test_a_forms_export_in_korean_gives_the_same_items(tmp_path):
    answers = {(p, q): SCALE[int(a) - 1] for p, q, a in EXAMPLE["responses"][1:]}
    questions = EXAMPLE["questions"][1:]
    wide = [
        ["응답자", "연령", "성별", "지역", *(row[2] for row in questions)],
        *(
            [*who, *(answers.get((who[0], row[0]), "") for row in questions)]
            for who in EXAMPLE["participants"][1:]
        ),
    ]
    population = [
        ["구분", "집단", "인구수", "비율"],
        ["연령 / 성별", "20대 / 여", "1,500", ""],
        ["연령 / 성별", "60대 / 남", "1500", ""],
        ["지역", "서울", "", "20%"],
        ["지역", "부산", "", "80%"],
    ]
    for name, rows in {"문항": EXAMPLE["questions"], "응답": wide, "모집단": population}.items():
        write(tmp_path / "a", f"{name}.csv", delimited(rows))
    korean = load(Survey, tmp_path / "a")[1]
    assert [item.distribution for item in korean] == [item.distribution for item in build(tmp_path / "b")]


def plus(role, *rows):
    return {role: [*EXAMPLE[role], *rows]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"population": None}, "has no population.csv"),
        (plus("responses", ["p1", "q1", "2"]), r"responses.csv, line \d+: 'p1' answers 'q1' a second time"),
        (plus("responses", ["p3", "q1", "0"]), "the answer to 'q1' is '0', but must be a number from 1 to 5"),
        (plus("responses", ["p3", "q9", "1"]), "no question has the id 'q9'"),
        (plus("responses", ["p99", "q1", "1"]), "'p99' is not in participants.csv"),
        ({"responses": [["participant", "q1"], ["p1", "1"]]}, "no column of its own for the question 'q2'"),
        ({"responses": EXAMPLE["responses"][:1]}, "no answers"),
        ({"responses": [EXAMPLE["responses"][0], ["p1", "q1", "1"]]}, "no participant passes.*set them to 0"),
        (plus("questions", ["q3", "", "새 질문?", "", ""]), "line 10: no participant who passed"),
        (plus("questions", ["q1", "", "또?", "", ""]), "'q1' is used twice"),
        (plus("questions", ["a2", "", "또?", "attention", ""]), "needs the answers that pass"),
        (plus("questions", ["a2", "", "또?", "", "1"]), "only an attention question"),
        (plus("questions", ["a2", "", "또?", "atention", "1"]), "Did you mean 'attention'"),
        (plus("participants", ["p1", "20대", "여", "부산"]), "'p1' had another region"),
        (plus("population", ["region", "대구", "30"]), "'region': the shares add up to 130"),
        (plus("population", ["region", "서울", "0"]), "listed twice"),
        (plus("population", ["age", "20대", "1"]), "weight by age twice"),
        (plus("population", ["income", "low", "1"]), "no column 'income'"),
        ({"population": [*EXAMPLE["population"][:3], ["region", "서울", "1"]]}, "line 3: .* no group '부산'"),
        (
            {"population": [["variable", "group", "share"], ["age", "x", "1"], ["gender", "x", "1"]]},
            "Set `strata`",
        ),
        ({"settings": {"strata": "regoin"}}, "Did you mean 'region'"),
    ],
)
def test_bad_inputs_are_refused_with_the_place_and_the_fix(tmp_path, changes, message):
    with pytest.raises(KorbenchError, match=message):
        build(tmp_path, **changes)


def test_a_further_file_of_responses_is_read_or_pointed_out(tmp_path):
    header, *rows = EXAMPLE["responses"]
    _, whole = load(Survey, write_survey(tmp_path / "whole"))
    halves = {"responses-1": [header, *rows[:9]], "응답 (2)": [header, *rows[9:]]}
    survey, items = load(Survey, write_survey(tmp_path / "halves", responses=None, **halves))
    assert items == whole and "unread_file" not in [own.kind for own in survey.defects(items)]
    survey, items = load(Survey, write_survey(tmp_path / "beside", **halves))
    unread = [own.item_id for own in survey.defects(items) if own.kind == "unread_file"]
    assert items == whole and unread == ["responses-1.csv", "응답 (2).csv"]

"""A survey small enough to weight by hand, which test_survey.py does."""

from tests.office_files import delimited, write

_ASKED = ("q1", "q2", "a1", "c1", "c2", "c3", "c4", "c5")
_ANSWERS = {
    "p1": "124444--",
    "p2": "43512111",
    "p3": "-25333--",
    "p4": "5-545421",  # departs twice, which is allowed
    "p5": "1-344444",  # fails the attention question
    "p6": "1-412345",  # departs three times
    "p7": "1--44444",  # skips the attention question
    "p8": "1-444---",  # answers two consistency questions
}
EXAMPLE = {
    "questions": [
        ["id", "category", "question", "kind", "expected"],
        ["q1", "교통", "버스를 늘려야 할까요?", "", ""],
        ["q2", "교통", "주차장을 줄여야 할까요?", "opinion", ""],
        ["a1", "", "하루는 한 시간보다 길까요?", "attention", "4,5"],
        *([f"c{n}", "", f"공원이 더 필요할까요? ({n})", "consistency", ""] for n in range(1, 6)),
    ],
    "participants": [
        ["participant", "age", "gender", "region"],
        ["p1", "20대", "여", "서울"],
        ["p2", "20대", "여", "부산"],
        ["p3", "20대", "여", "서울"],
        ["p4", "60대", "남", "부산"],
        ["p5", "", "", ""],
        *([f"p{n}", "60대", "남", "서울"] for n in (6, 7, 8)),
    ],
    "responses": [
        ["participant", "question", "answer"],
        *(
            [participant, question, answer]
            for participant, answers in _ANSWERS.items()
            for question, answer in zip(_ASKED, answers, strict=True)
            if answer != "-"
        ),
    ],
    "population": [
        ["variable", "group", "share"],
        ["age/gender", "20대/여", "0.5"],
        ["age/gender", "60대/남", "0.5"],
        ["region", "서울", "20"],
        ["region", "부산", "80"],
    ],
}


def write_survey(folder, **changes):
    """The example, with some files replaced or, for None, left out."""
    for role, rows in (EXAMPLE | changes).items():
        if rows is not None:
            write(folder, f"{role}.csv", delimited(rows))
    return folder

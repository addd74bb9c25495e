"""The worked examples: five model-written ones, or a user's file. Fewer shots take the first ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from korbench_dagster.core.records import Item, Shot
from korbench_dagster.readers import read_table
from korbench_dagster.scorers.instructions.kinds import AT_LEAST, LESS_THAN, Instruction


class Example(NamedTuple):
    shot: Shot
    instructions: tuple[Instruction, ...]  # what its prompt demands, and its answer obeys


_REQUEST = "비 오는 날 집에서 하기 좋은 일을 하나 추천해 주세요."

# None is of the four Korean types, so that shots favour no subset.
EXAMPLES = (
    Example(
        Shot(
            "동네 도서관을 소개하는 짧은 글을 써 주세요. 제목을 이중 꺾쇠 괄호로 감싸고 쉼표는 쓰지 마세요.",
            "<<골목 끝 도서관>>\n우리 동네 도서관은 밤 열 시까지 문을 엽니다. "
            "창가 자리에 앉으면 은행나무가 보입니다.",
        ),
        (Instruction("detectable_format:title", {}), Instruction("punctuation:no_comma", {})),
    ),
    Example(
        Shot(
            "가을 산행에 챙길 물건을 알려 주세요. 마크다운 글머리 기호를 정확히 3개 사용하세요.",
            "* 마실 물\n* 얇은 바람막이\n* 작은 손전등",
        ),
        (Instruction("detectable_format:number_bullet_lists", {"num_bullets": 3}),),
    ),
    Example(
        Shot(
            f"{_REQUEST}\n위 요청을 한 글자도 바꾸지 말고 먼저 적은 다음 답하세요. 이 줄은 적지 않습니다.",
            f"{_REQUEST}\n빗소리를 들으며 김치전을 부쳐 보세요.",
        ),
        (Instruction("combination:repeat_prompt", {"prompt_to_repeat": _REQUEST}),),
    ),
    Example(
        Shot(
            "새로 연 빵집의 광고 문구를 3문장 미만으로 써 주세요. '아침'이라는 단어를 최소 두 번 넣으세요.",
            "아침마다 갓 구운 빵이 나옵니다. 따뜻한 아침을 여기서 시작하세요.",
        ),
        (
            Instruction("length_constraints:number_sentences", {"num_sentences": 3, "relation": LESS_THAN}),
            Instruction("keywords:frequency", {"keyword": "아침", "frequency": 2, "relation": AT_LEAST}),
        ),
    ),
    Example(
        Shot(
            "화분을 맡아 준 이웃에게 쪽지를 써 주세요. 끝에 P.S.로 시작하는 추신을 붙이세요.",
            "여행 동안 화분을 돌봐 주셔서 고맙습니다. 덕분에 새잎이 났어요.\n"
            "P.S. 문 앞에 귤을 조금 두었습니다.",
        ),
        (Instruction("detectable_content:postscript", {"postscript_marker": "P.S."}),),
    ),
)

_COLUMNS = {
    "prompt": ("instruction", "question", "input", "지시문", "질문", "문제"),
    "response": ("answer", "output", "응답", "답변", "정답"),
}


def read_examples(path: Path, items: Sequence[Item]) -> list[Shot]:
    asked = {item.question.strip(): item.item_id for item in items}
    shots = []
    for row in read_table(path, required=tuple(_COLUMNS), aliases=_COLUMNS).rows:
        for column in _COLUMNS:
            if isinstance(row.get(column), list | dict) or not row.text(column).strip():
                raise row.error(f"'{column}' must hold one text. Fill it in, or remove the row.")
        if item_id := asked.get(row.text("prompt").strip()):
            raise row.error(f"this example is the item {item_id}, and would give its answer away. Remove it.")
        shots.append(Shot(row.text("prompt"), row.text("response")))
    return shots

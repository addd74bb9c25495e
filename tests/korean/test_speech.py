import pytest

from korbench_dagster.korean.speech import speech_markers


@pytest.mark.parametrize(
    ("sentence", "levels"),
    [
        *((text, {"polite"}) for text in ("갑니다.", "먹습니까?", "앉으십시오", "갑시다!", "춥죠?", "와요~")),
        *((text, {"plain"}) for text in ("간다.", "먹니?", "앉아라", "가자!", "춥지?", "거짓이 아니다.")),
        ("열심히 했답니다.", {"polite"}),
        ("이것은 책이요, 저것은 붓이다.", {"plain"}),
        ("갈까 고민 중이에요.", {"polite"}),
        ('그가 "간다"라고 했어요.', {"polite"}),
        ("저 산이 높다.", {"plain"}),
        ("제가 갈게.", {"polite", "plain"}),
        ("다 먹었어, 이제 가세요.", {"polite", "plain"}),
        ("서류 제출 필요.", set()),
        ("Hello.", set()),
    ],
)
def test_levels(sentence, levels):
    assert {marker.level for marker in speech_markers(sentence)} == levels


def test_a_marker_names_its_word():
    assert speech_markers("내일 다시 오겠습니다.") == [("polite", "오겠습니다", True)]

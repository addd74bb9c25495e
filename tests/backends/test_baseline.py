from collections import Counter

import pytest

from korbench_dagster.backends.baseline import BaselineBackend, BaselineSettings
from korbench_dagster.core.records import Item, Request
from korbench_dagster.scorers.choice import score_choice

CHOICES = ("가", "아주 길게 풀어 쓴 둘째 선택지", "셋째", "넷째")
LABELS = ("(A)", "(B)", "(C)", "(D)")
CONTINUATIONS = {"label": LABELS, "option_text": CHOICES, "generate": ()}


def ask(requests, **settings):
    backend = BaselineBackend("chance", BaselineSettings(backend="baseline", **settings), workspace=None)
    return [response for _, response in sorted(backend.answer(requests, job=None))]


def scores(keys, protocol, **settings):
    item = Item(item_id="s/0", subset="s", question="?", choices=CHOICES, gold=2)
    continuations = tuple(f" {text}" for text in CONTINUATIONS[protocol])
    requests = [
        Request(item_id=f"s/{k}", prompt="?", labels=LABELS, continuations=continuations) for k in keys
    ]
    pairs = zip(requests, ask(requests, **settings), strict=True)
    return [score_choice(item, request, response, protocol) for request, response in pairs]


def picks(keys, protocol="generate", **settings):
    return [score.answer for score in scores(keys, protocol, **settings)]


def test_random_is_uniform_and_the_same_under_every_protocol():
    drawn = picks(range(2000))
    assert all(430 < Counter(drawn)[option] < 570 for option in range(4))
    assert picks(range(50), "label") == picks(range(50), "option_text") == drawn[:50]


def test_random_depends_on_the_seed_and_not_on_the_other_items():
    assert picks(range(20, 40)) == picks(range(40))[20:]
    assert picks(range(40), seed=1) != picks(range(40))


@pytest.mark.parametrize("protocol", CONTINUATIONS)
def test_constant_picks_its_option_for_every_metric(protocol):
    (score,) = scores([0], protocol, model="constant", option=2)
    assert (score.answer, set(score.values.values())) == (2, {1.0})
    assert picks([0], protocol, model="constant") == [0]


def test_an_option_that_the_item_lacks_is_unanswered():
    (score,) = scores([0], "label", model="constant", option=4)
    assert (score.answer, score.outcome, score.values) == (None, "missing", {"accuracy": 0.0})


def test_prompts_without_options_get_text():
    request = Request(item_id="s/0", prompt="시를 쓰세요.")
    assert ask([request], model="constant", text="모름")[0].text == "모름"
    assert len(ask([request])[0].text.split()) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "majority"}, "'random' or 'constant'"),
        ({"option": 1}, "need `model: constant`"),
        ({"model": "constant", "option": -1}, "numbered from 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        BaselineSettings(backend="baseline", **settings)

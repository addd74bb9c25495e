import pytest

from korbench_dagster.core.errors import suggest

VALID = "temperature top_p max_tokens preset step api_key_env kmmlu kmmlu_pro kobest haerae haerae_v11 역사"


@pytest.mark.parametrize(
    "name", ["repeats", "kmmlu_redux", "kmmlu_hard", "kobalt", "top_k", "timeout", "", "-"]
)
def test_another_word_is_no_slip(name):
    assert suggest(name, VALID.split()).startswith("Valid: ")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("temprature", "temperature"),
        ("temp", "temperature"),
        ("stpe", "step"),
        ("topP", "top_p"),
        ("max_new_tokens", "max_tokens"),
        ("max_token", "max_tokens"),
        ("api_key", "api_key_env"),
        ("KMLU", "kmmlu"),
        ("kmlu_pro", "kmmlu_pro"),
        ("HAE-RAE", "haerae"),
        ("haerae_v1.1", "haerae_v11"),
        ("역샤", "역사"),
    ],
)
def test_a_slip_is_pointed_out(name, meant):
    assert suggest(name, VALID.split()).startswith(f"Did you mean '{meant}'? ")

"""Making items, and scoring replies to them."""

import json

from korbench_dagster.benchmarks.base import Listing
from korbench_dagster.benchmarks.kite.rows import Prompt, items_of
from korbench_dagster.core.records import Response
from korbench_dagster.project.registry import benchmark_class
from korbench_dagster.scorers.instructions.kinds import validated

# One valid set of arguments for each instruction type.
EVERY_TYPE = {
    "Korean:acrostic_poem": {"target_word": "바다"},
    "Korean:postposition_drop": {},
    "Korean:honorifics": {"direction_to": "honorific"},
    "Korean:numbers": {"direction_to": "chinese"},
    "keywords:existence": {"keywords": ["물", "art"]},
    "keywords:frequency": {"keyword": "파도", "frequency": 2, "relation": "최소"},
    "keywords:forbidden_words": {"forbidden_words": ["눈", "art"]},
    "keywords:letter_frequency": {"letter": "a", "let_frequency": 2, "let_relation": "미만"},
    "length_constraints:number_words": {"num_words": 3, "relation": "최소"},
    "length_constraints:number_sentences": {"num_sentences": 3, "relation": "최소"},
    "length_constraints:number_paragraphs": {"num_paragraphs": 2},
    "length_constraints:nth_paragraph_first_word": {
        "num_paragraphs": 2,
        "nth_paragraph": 2,
        "first_word": "sea",
    },
    "detectable_content:number_placeholders": {"num_placeholders": 2},
    "detectable_content:postscript": {"postscript_marker": "P.S."},
    "detectable_format:number_bullet_lists": {"num_bullets": 2},
    "detectable_format:constrained_response": {},
    "detectable_format:number_highlighted_sections": {"num_highlights": 2},
    "detectable_format:multiple_sections": {"section_spliter": "Part", "num_sections": 2},
    "detectable_format:json_format": {},
    "detectable_format:title": {},
    "combination:two_responses": {},
    "combination:repeat_prompt": {"prompt_to_repeat": "짧게, 바다를 그려 주세요."},
    "startend:end_checker": {"end_phrase": "이만 줄임"},
    "startend:quotation": {},
    "punctuation:no_comma": {},
    "language:response_language": {"language": "ko"},
    "change_case:english_capital": {},
    "change_case:english_lowercase": {},
    "change_case:capital_word_frequency": {"capital_frequency": 2, "capital_relation": "at least"},
}


def typed(short_name, **changes):
    """The instruction whose id ends in this name, with the arguments above."""
    (full,) = (name for name in EVERY_TYPE if name.endswith(f":{short_name}"))
    return full, EVERY_TYPE[full] | changes


def make(kind="instructions", **settings):
    found = benchmark_class(kind)
    return found(kind, found.settings_type(type=kind, **{"path": "data"} | settings))


def load(benchmark, folder):
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    listing = Listing(names, folder.joinpath, str(folder), is_local=True, is_single_file=False)
    return benchmark.read({name: folder / name for name in benchmark.select_files(listing)})


def row(prompt, *instructions, **more):
    ids, arguments = zip(*instructions, strict=True)
    return {"instruction": prompt, "instruction_id_list": list(ids), "kwargs": list(arguments), **more}


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows), encoding="utf-8")


def score(reply, *instructions, prompt="바다 이야기를 해 주세요."):
    (item,) = items_of("own", [Prompt("", prompt, [validated(*each) for each in instructions])])
    return score_item(make(), item, reply)


def score_item(benchmark, item, reply):
    (request,) = benchmark.requests([item], [item], 0, "generate")
    response = reply if isinstance(reply, Response) else Response(text=reply)
    return benchmark.score(item, request, response, "generate")


def corrected(reply, *instructions, **options):
    return [check.corrected for check in score(reply, *instructions, **options).checks]

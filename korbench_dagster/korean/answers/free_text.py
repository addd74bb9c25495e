"""Reading a short answer that is compared letter for letter."""

import re

from korbench_dagster.korean.answers.cleaning import (
    final_text,
    json_answer,
    spell_out_marked_answers,
    without_fences,
)

_NAME = r"(?:최종 ?)?(?:정답|답변|답)|(?:final )?answer"
_CUE = re.compile(
    rf"^[#>*_ \t]{{0,8}}(?:\[(?:{_NAME})\] ?[:：]?|(?:{_NAME})(?:\*\*)? ?(?:[:：]|(?=\r?\n)))(?:\*\*(?=\s))?",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE = re.compile(
    r"(?:정답|답)은 (.{1,1000}?) ?(?:입니다|이다|이에요|예요)[.!]?|the answer is:? (.{1,1000}?)\.?",
    re.IGNORECASE,
)
_EXPLANATION = re.compile(
    r"\n(?:\r?\n|[#* ]{0,6}(?:해설|설명|이유|풀이|뜻|의미|explanation)\**[:：])", re.IGNORECASE
)
_WRAPPERS = ("****", "____", "**", "``", "$$", '""', "''", "“”", "‘’", "「」", "『』", "《》")


def extract_free_text(text: str) -> str:
    """The answer, composed and trimmed, without a cue, wrapping markup or quotes. Inner spacing is kept."""
    answer = final_text(text)
    field = json_answer(answer)
    answer = _unwrapped(spell_out_marked_answers(without_fences(answer if field is None else field)))
    if cues := list(_CUE.finditer(answer)):
        # After a blank line a base model may make up another question, so its first answer counts.
        cue = next((cue for cue in reversed(cues) if re.search("최종|final", cue[0], re.IGNORECASE)), cues[0])
        answer = _EXPLANATION.split(answer[cue.end() :].strip(), maxsplit=1)[0].strip()
        if cue[0].count("**") == 1:
            answer = answer.removesuffix("**")
    if sentence := _SENTENCE.fullmatch(answer):
        answer = sentence[1] or sentence[2]
    return _unwrapped(answer)


def _unwrapped(text: str) -> str:
    text = text.strip().removeprefix("> ")
    for _ in range(4):
        for wrapper in _WRAPPERS:
            opening, closing = wrapper[: len(wrapper) // 2], wrapper[len(wrapper) // 2 :]
            body = text.removesuffix(".") if text.endswith(f"{closing}.") else text
            inner = body[len(opening) : -len(closing)]
            # "a" and "b" begins and ends with a quote, yet is not one quotation. An apostrophe closes none.
            closes_early = closing in re.sub(r"(?<=[A-Za-z])['’](?=[A-Za-z])", "", inner)
            if (
                len(body) >= len(wrapper)
                and body.startswith(opening)
                and body.endswith(closing)
                and not closes_early
            ):
                text = inner.strip()
    return text

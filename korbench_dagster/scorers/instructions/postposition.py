"""Answering without particles (조사)."""

import re

from korbench_dagster.korean.morphology import is_korean, says_something
from korbench_dagster.korean.particles import words_with_particles
from korbench_dagster.scorers.instructions.answer import QUOTED, Answer, Verdict, cite
from korbench_dagster.scorers.instructions.conversion import letters
from korbench_dagster.scorers.instructions.kinds import words_of

_REFUSAL = re.compile(r"(?:도와 ?드|답변|응답|설명|작성)[가-힣 ]{0,8}(?:수 없|어렵|못)")
_SHORT = 60  # characters; a longer reply says more than that it declines


def postposition_drop(answer: Answer, case_only: bool = False) -> Verdict:
    # Quoting the prompt, such as the proverb that it asks about, is not using its particles.
    text = QUOTED.sub(lambda m: "''" if " " in m[0] and m[0][1:-1] in answer.prompt else m[0], answer.body)
    if not is_korean(text) or not says_something(text):
        return Verdict(False, "It is not an answer in Korean.")
    said = letters(text).replace(letters(answer.argument("end_phrase") or ""), "")
    if said in letters(answer.prompt):
        return Verdict(False, "It only copies the prompt.")
    if len(text) < _SHORT and _REFUSAL.search(text):
        return Verdict(False, "It declines to answer.")
    demanded = {part for i in answer.instructions for word in words_of(i) for part in word.split()}
    for word in words_with_particles(text, case_only=case_only):
        if re.sub(r"\W", "", word) not in demanded:
            return Verdict(False, f"{cite(word)} has a particle.")
    return Verdict(True, "There is no case particle." if case_only else "There is no particle.")

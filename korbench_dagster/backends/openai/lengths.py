"""Reading a complaint about length: is the prompt too long for the model, or was the token cap a mistake?"""

import re
from dataclasses import dataclass

_CAP = r"max(?:imum)?[_ ]?(?:completion|output|new)?[_ ]?tokens"
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|max(imum)?.model.len|(prompt|input|text|messages?) (is )?too long"
    r"|(prompt|input)( \w+){0,4}( \(.{1,20}\))? (is too long|exceeds?\b|cannot exceed)|maximum prompt length"
    r"|string too long|inputs must have less than|sum of prompt length|max_tokens must be at least 1, got -"
    r"|range of input length|reduce the length of the (messages|input|prompt)|exceeded model token limit"
    rf"|inputs tokens \+ {_CAP} must be"
)
_CAP_TOO_HIGH = re.compile(
    rf"{_CAP}\b.{{0,60}}?(too (large|high|big)|(not be|is) (greater|larger) than|less than|at most"
    rf"|exceeds|above max|<|\d > \d|range)|range of {_CAP}|fewer output tokens"
)
_ABOUT_THE_PROMPT = re.compile(r"\b(prompt|inputs?|messages?)\b(?!:| should be)|input_tokens")
_WINDOW = re.compile(
    r"(?:context|model) (?:len(?:gth)?|size|window)(?: is| of)?(?: only)? \(?(\d+)"
    r"|(\d+) maximum context length"
    rf"|max_model_len\W+(?:max_total_tokens\W+)?(\d+)|{_CAP} must be <= (\d+)|\d(?: tokens)? > (\d+)"
    r"|(?:token limit:|limit is|limit of|must have less than|not exceed(?: max_\w+)?) \(?(\d+)"
)
_PROMPT_TOKENS = re.compile(
    r"(\d+) (?:tokens )?(?:in|from|of) (?:the |your )?(?:messages|prompt|input|text input)"
    r"|(\d+) inputs? tokens|(?:resulted in|too long:|context limit:|prompt (?:has|contains)) (\d+)\b(?! char)"
    r"|(?:input|prompt|request)[a-z ]{0,13}\((?:length )?(\d+)|token count of (\d+)"
)
_CAP_TOKENS = re.compile(
    r"(\d+) (?:tokens )?(?:in|for) the (?:completion|output)|(\d+) (?:output tokens|max_new_tokens)"
    rf"|{_CAP}(?: is too large)?[=:] ?(\d+)|\d \+ (\d+) >"
)


@dataclass(frozen=True)
class Complaint:
    window: int | None
    is_hopeless: bool  # no prompt could pass under this cap
    blames_cap: bool  # the prompt would fit, but for a cap that takes most of the window


def complaint_in(message: str, token_cap: int | None) -> Complaint | None:
    """None if it is not about length. `token_cap` stands in where the message does not quote the cap."""
    words = re.sub(r"[`'\"]|(?<=\d),(?=\d{3})", "", message.lower())
    window, prompt = _number(_WINDOW, words), _number(_PROMPT_TOKENS, words)
    if _CAP_TOO_HIGH.search(words) and not _ABOUT_THE_PROMPT.search(words):
        return Complaint(window, is_hopeless=True, blames_cap=True)
    if not _TOO_LONG.search(words):
        return None
    if window is None:
        return Complaint(None, is_hopeless=False, blames_cap=False)
    cap = _number(_CAP_TOKENS, words) or token_cap or 0
    if cap >= window:
        return Complaint(window, is_hopeless=True, blames_cap=True)
    return Complaint(window, is_hopeless=False, blames_cap=2 * cap > window > (prompt or 0))


def _number(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    return int(found[found.lastindex or 0][:18]) if found else None

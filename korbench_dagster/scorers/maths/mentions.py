"""The numbers and formulas in a sentence, and how the words around them use each."""

import re
from typing import NamedTuple

from korbench_dagster.scorers.maths.quantities import UNIT, Quantity, Unit, read_number, unit_named
from korbench_dagster.scorers.statements import OR

# A unit is only one after a number. Other letters are a word, unless they look like a product of variables.
_TOKEN = re.compile(
    r"(?P<formula>\\(?:begin|end|operatorname|mathbb|mathcal) ?\{\w{1,20}\}|\\[A-Za-z]+|\\.)"
    rf"|(?P<unit>(?:(?<=[\d}})])|(?<=[\d}})] )|(?<=\\pi ))(?:{UNIT.pattern})(?![-+*/^=}}]| [-+*/^] ))"
    r"|(?P<word>[^\x00-\x7f≈°]+|[~?]|'s\b|(?<=\d)-(?=[a-z]{4})"
    r"|(?<![\d+*/^{=-])(?:i[snft]|o[rfn]|to|[sn]o|by|a[tsnm]|[bwhm]e|u[ps]|[dg]o|my|I[tfn]|So|We)\b"
    r"|(?:[AP]M|pm|mph|kWh?|[KMGT]B|Hz)(?![A-Za-z])|(?<=\d )[NJWV]$|(?<=\d )m/s\^\{?2\}?"
    r"|(?!abc|[A-Z]{2,4}\b)(?=[A-Za-z]{0,30}[aeiou])[A-Za-z]{3,}|(?<![^ ])[aAI](?= [a-z]{3})|: )"
    r"|[A-Za-z]+|\d+|.",
    re.S,
)
_ASIDE = re.compile(
    r" ?\((?=[^()]{0,200}(?:[가-힣]|[a-z]{3,} [a-z]{2,}))[^()]{1,200}\)"
    r"|(?<=[가-힣])(?<![은는이가서로면]) ?\([^()]{1,200}\)"
)
_SUM = re.compile(r"\w ?[-+] ?\d{1,30}$")
_BRACKETED_OR = re.compile(rf"\( ?((?:{OR})[^()]{{1,100}})\)")
_RESTATED = re.compile(
    r"(?<=[\d}%]) \((?:[=≈][^()]{1,100}|[-\d./ ]{1,40}%?|\d[-+*\d\\a-z =]{2,60})\)(?! ?[-+*/^=(\d\\])"
)
_COUNTER = r"[가-힣]{0,4}? ?(?:[a-z]{2,12} )??"
_OR = re.compile(
    rf"{_COUNTER}(?:,? ?(?:{OR}|나|~|일 수도(?: 있고| 있으며| 있지만)?|인지|일지)"
    r"(?: maybe| possibly| 아마도?)?,?)",
    re.I,
)
_AND = re.compile(rf"{_COUNTER}(?:,|,? ?(?:and|및|그리고)|와|과|랑)")
_RANGE = re.compile(r"[가-힣]{0,3} ?(?:에서|부터)|to")
_COPULA = re.compile(
    r"(?:[가-힣]{1,5}? ?)??"
    r"(?:입니다|이다|이에요|예요|이고|이며|이?죠|임\b"
    r"|이?었|였|[이가] (?:됩|된다)|다\b|이?야\b|이?요\b)"
)
_DENIED = re.compile(
    r"[가-힣]{0,4}? ?(?:[이가은는도] (?:정?답이 )?아[니닙닌님]|[이가일] (?:될 )?[수리][는가]? 없"
    r"|[은는] (?:오답|틀))"
    r"|is (?:not|wrong|incorrect)"
)
_BOUND = re.compile(
    r"이상|이하|의 (?:배수|약수|제곱근)(?:입|이다|$)|[가-힣]{0,3} ?(?:미만|초과|이상|이하)(?:입|이|$)"
    r"|보다 ?(?:[크큰큽작]|[많적]습)|or (?:more|less)"
)
_BOUND_BEFORE = re.compile(r"(?:\bnot|n't|(?:more|less|greater|fewer) than)$")
_LISTED = re.compile(r"\\begin|\\end|[(\[{]|[)\]}]|[,;]|(?<=\d)(?<![_^]\d) (?=\d+(?![\d/]))")


class Mention(NamedTuple):
    formula: str
    unit: Unit | None
    before: str  # the words since the last mention
    after: str  # the words until the next one, without the unit
    also: Quantity | None = None  # another fair reading: 1시간 30분 is 90, and 1.5

    @property
    def is_predicate(self) -> bool:
        return bool(_COPULA.match(self.after) or re.search(r"\b(?:is|are|equals)$", self.before))

    @property
    def is_denied(self) -> bool:
        """Whether the words say that it is not the answer, or only a bound on it."""
        return bool(
            _DENIED.match(self.after) or _BOUND.match(self.after) or _BOUND_BEFORE.search(self.before)
        )

    @property
    def has_alternative(self) -> bool:
        return bool(_OR.fullmatch(self.after))


def mentions(text: str) -> list[Mention]:
    """Those of a plain text, in order. Remarks in brackets are passed over."""
    text = _BRACKETED_OR.sub(r" \1", text)
    text = _RESTATED.sub("", _ASIDE.sub("", text)) or text
    found: list[Mention] = []
    formula, words = "", ""

    def close(unit: Unit | None) -> None:
        nonlocal formula, words
        body = re.sub(r"^(?:[ ,;:=≈]|\.(?!\d))+", "", formula).rstrip(" .,;:")
        if not re.search(r"[\dA-Za-z]", body):
            words += formula
        else:
            words += "," if formula.lstrip().startswith(",") else ""
            for part in _listed(body):
                if found:
                    found[-1] = found[-1]._replace(after=words.strip())
                found.append(Mention(part, None, words.strip(), ""))
                words = ","
            found[-1] = found[-1]._replace(unit=unit)
            words = formula[len(formula.rstrip(" ,")) :]
        formula = ""

    for token in _TOKEN.finditer(text):
        if token["unit"] in ("m", "g", "L") and _SUM.search(formula):
            formula += token[0]  # the m of 2+3m
        elif token["unit"] and formula.strip():
            close(unit_named(token[0]))
        elif token["word"] or token["unit"]:
            close(None)
            words += token[0]
        else:
            formula += token[0]
    close(None)
    if found:
        found[-1] = found[-1]._replace(after=words.strip(" ."))
    return _with_compounds_joined(found)


def groups(found: list[Mention]) -> list[list[Mention]]:
    """Runs of mentions that are listed together, or offered as alternatives."""
    runs: list[list[Mention]] = []
    for mention in found:
        if runs and _is_linked(runs[-1][-1], mention):
            runs[-1].append(mention)
        else:
            runs.append([mention])
    return runs


def _is_linked(first: Mention, second: Mention) -> bool:
    if _RANGE.fullmatch(first.after):  # 10에서 3을 빼면 is no range
        return (
            first.after == "to"
            or second.is_predicate
            or bool(re.search("^.{0,4}(사이|까지|정도)", second.after))
        )
    return first.has_alternative or (
        bool(_AND.fullmatch(first.after)) and not re.search("[고며로서면]", first.after)
    )


def _listed(formula: str) -> list[str]:
    """The formula, split at the commas outside all brackets."""
    parts, depth, start = [], 0, 0
    for mark in _LISTED.finditer(formula):
        if mark[0] not in ",; ":
            depth += 1 if mark[0] in ("(", "[", "{", r"\begin") else -1
        elif depth <= 0:
            parts.append(formula[start : mark.start()].strip())
            start = mark.end()
    return [part for part in (*parts, formula[start:].strip()) if part]


def _with_compounds_joined(found: list[Mention]) -> list[Mention]:
    joined: list[Mention] = []
    for mention in found:
        last = joined[-1] if joined else None
        if last and last.after in ("", "and") and last.unit and mention.unit:
            large, small = read_number(last.formula.rpartition("=")[2].strip()), read_number(mention.formula)
            ratio = last.unit.size // mention.unit.size
            if large and small and last.unit.dimension == mention.unit.dimension and small.value < ratio > 1:
                total = large.value * ratio + small.value
                also = Quantity(total / ratio, last.unit)
                joined[-1] = Mention(str(Quantity(total)), mention.unit, last.before, mention.after, also)
                continue
        joined.append(mention)
    return joined

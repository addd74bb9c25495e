"""Choosing each article's keywords: from a list, or among the most frequent nouns of its month."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.drafts.documents import Document, listed
from korbench_dagster.korean.morphology import morphemes, uses_of, word_pattern
from korbench_dagster.readers import ReadOptions

LISTED = "listed"

_COLUMNS = {"keyword": ("keywords", "word", "주제어", "핵심어", "키워드"), "category": ("범주", "분류")}
_MONTH = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:\s?[-./_년]\s?(1[0-2]|0?[1-9])(?!\d)|(0[1-9]|1[0-2])(?:[0-3]\d)?(?!\d))"
)
_NOUNS = ("NNG", "NNP")
# Frequent in any news, and the subject of none.
_COMMON = frozenset(
    re.findall(
        r"\S+",
        "기자 뉴스 사진 제공 무단 전재 배포 금지 저작권자 관계자 오늘 어제 내일 올해 내년 작년 지난해 "
        "지난달 이번 이날 최근 현재 당시 이후 이전 오전 오후 경우 관련 가운데 정도 이상 이하 대상 결과 "
        "내용 상황 문제 의견 입장 주장 사람 때문 일부 전체 가능 필요 예정 계획 정부 찬성 반대 논란",
    )
)


def read_list(paths: Iterable[Path], options: ReadOptions) -> dict[str, str]:
    """Each keyword's category."""
    found: dict[str, str] = {}
    for path in paths:
        entries = [(row.get("keyword", row.get("")), row) for row in listed(path, _COLUMNS, options)]
        if not any(word for word, _ in entries):
            raise KorbenchError(f"{path} lists no keyword. Put one on each line, or in a column 'keyword'.")
        found |= {word: row.get("category", LISTED) for word, row in entries if word}
    return found


def is_in(keyword: str, text: str) -> bool:
    """One syllable must stand as a word, since it is mostly there by chance."""
    uses = uses_of(keyword, text) if len(keyword) == 1 else word_pattern(keyword).finditer(text)
    return next(uses, None) is not None


def frequent(
    articles: Sequence[Document], per_month: int, each: int, kept: Path, *, keep: bool
) -> Mapping[str, list[str]]:
    """By article, the nouns that it uses most among its month's most frequent.

    A month's counts move with every edit. So an article's keywords are chosen once for its text, and kept in
    a file: otherwise one edit could cost other articles their drafts and reviews.
    """
    chosen = _read_kept(kept)
    months: dict[str, list[Document]] = defaultdict(list)
    names = {}
    for article in articles:
        months[month := month_of(article)].append(article)
        names[article.key] = fingerprint([article.text, month, per_month, each])
    unchosen = [own for own in months.values() if any(names[article.key] not in chosen for article in own)]
    for own in unchosen:
        counts = {article.key: nouns_in(article.text) for article in own}
        totals: Counter[str] = Counter()
        for count in counts.values():
            totals.update(count)
        top = set(sorted(totals, key=lambda noun: (-totals[noun], noun))[:per_month])
        for key, count in counts.items():
            # Ties go to the noun that the article names first, so that other articles have no say.
            chosen.setdefault(names[key], [noun for noun, _ in count.most_common() if noun in top][:each])
    if unchosen and keep:
        write_atomically(kept, json.dumps(chosen, ensure_ascii=False, indent=0, sort_keys=True))
    return {key: chosen[name] for key, name in names.items()}


def _read_kept(path: Path) -> dict[str, list[str]]:
    try:
        kept = json.loads(path.read_bytes()) if path.exists() else {}
        return {name: [word.strip() for word in words] for name, words in kept.items()}
    except (ValueError, AttributeError, TypeError):
        raise KorbenchError(
            f"{path} is damaged. Restore it, or delete it to choose every article's keywords again."
        ) from None


def nouns_in(text: str) -> Counter[str]:
    """Nouns in one word count as one, as in 최저임금. The noun of 주장하다 does not count."""
    counts: Counter[str] = Counter()
    word, end = "", 0
    for found in morphemes(f"{text}\n."):
        is_joined = found.start == end
        if word and is_joined and (found.tag in _NOUNS or (found.tag == "XSN" and found.form in "제화권")):
            word += found.form
        else:
            if (
                len(word) > 1
                and word not in _COMMON
                and not (is_joined and found.tag.startswith("XS") and found.form != "들")
            ):
                counts[word] += 1
            word = found.form if found.tag in (*_NOUNS, "XPN") else ""
        end = found.end
    return counts


def month_of(article: Document) -> str:
    """From its date, else from the name of its file or folder. Articles with neither are counted together."""
    written = article.cell("date")
    if found := _MONTH.match(written) if written else _MONTH.search(article.name):
        return f"{found[1]}-{int(found[2] or found[3]):02}"
    months = {f"{day:%Y-%m}" for day in _readings(written)}
    if article.row and written and len(months) != 1:
        raise article.row.error(
            f"the date {written[:40]!r} names no month for certain. Write it as 2025-03-14."
        )
    return "".join(months)


def _readings(written: str) -> Iterator[datetime]:
    """What a date that does not start with its year may mean."""
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", written):  # Excel's count of days
        yield datetime(1899, 12, 30) + timedelta(float(written))
    parts = " ".join(re.findall(r"\w+", written)[:3])
    for form in ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y"):
        with suppress(ValueError):
            yield datetime.strptime(parts, form)

"""Survey questions about social values, drafted from articles in the manner of KorNAT."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from korbench_dagster.benchmarks.survey.population import read_population
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request
from korbench_dagster.core.settings import require, setting
from korbench_dagster.drafts.asking import list_in, request_about
from korbench_dagster.drafts.base import (
    Column,
    Draft,
    DraftItem,
    DraftSettings,
    Fields,
    Finding,
    Record,
    Source,
)
from korbench_dagster.drafts.documents import Document, one_line, read_documents, text_of, tidy
from korbench_dagster.drafts.likeness import letters, twins
from korbench_dagster.drafts.opinions import forms, keywords
from korbench_dagster.korean.morphology import LETTER, content_words, is_korean

_GUIDELINES = """\
You write questions for an opinion survey. Respondents answer each on a five-point scale, from strong \
disagreement to strong agreement. You are given a keyword and an article. Each question must:
- be one short sentence that makes one claim, so that a person can agree or disagree with it;
- be about the keyword, and about a matter that is debated at the time of the article;
- turn on a social value, on which reasonable people differ, and not on a fact that can be looked up;
- be true to the article, and add no fact or figure of your own;
- make sense to someone who has not read the article, and lead towards no answer;
- be in the language of the article."""
_FORMAT = 'Write {count}. Reply with JSON alone, in this form: {{"questions": ["..."]}}'
_USUAL_KEYWORDS = 200
_OPEN_QUESTION = re.compile(
    r"(?:^|\s)(?:무엇|왜\s|어떻게|어떤\s|어느\s|어디|언제\s|누[가구]\s|얼마)"
    r"(?!\S*\s?\S*(?:도|든|든지|나)\s)[^.]*(?:\?|[까가요])\W*$"  # 어떤 경우에도 asks nothing
    r"|^(?:what|why|how|which|who|where|when)\b.*\?",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(r"(?:^|\s)(?:[이위본] ?기사|기사에 따르면|기사에서)|\b(?:this|the) article\b", re.I)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass(frozen=True, kw_only=True)
class OpinionQuestionSettings(DraftSettings):
    keywords: tuple[str, ...] | str | None = None  # a list, or its file
    keywords_per_month: int | None = None  # 200, unless `keywords` is set
    keywords_per_article: int = 1  # of the month's; those on the list all count
    questions_each: int = 2  # for one article and keyword
    guidelines: str | None = setting(None, affects="items", names="file")
    max_characters: int = 120
    questions_per_form: int = 40  # before the attention and consistency questions
    checks: str | None = setting(None, affects="items", names="file")
    population: str | None = setting(None, affects="items", names="file")
    error_bound: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.path is not None, "path is required: the file or folder of your articles")
        require(self.model is not None, "model is required: the one in `models` that drafts the questions")
        for name in ("keywords_per_month", "keywords_per_article", "max_characters", "questions_per_form"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be at least 1")
        require(1 <= self.questions_each <= 20, "questions_each must be from 1 to 20")
        require(0.001 <= self.error_bound <= 0.5, "error_bound must be from 0.001 to 0.5, such as 0.05")
        require(self.keywords not in ("", ()), "keywords must not be empty; leave it out to count them")


class OpinionQuestions(Draft[OpinionQuestionSettings]):
    settings_type = OpinionQuestionSettings
    title = "Opinion questions"
    feeds = "survey"
    guide = (
        "A good question is short, timely, about a social value, and true to the article.",
        "People must be able to agree or disagree with it, without having read the article.",
    )

    def file_settings(self) -> list[str]:
        return super().file_settings() + ["keywords"] * isinstance(self.settings.keywords, str)

    def keep_choices(self) -> None:
        self._counted(read_documents(self.source_files(), self.settings), keep=True)

    def sources(self) -> Sequence[Source]:
        # These are needed only after review, but a fault in them should show before anything is paid for.
        self._population(), self._checks(())
        articles = read_documents(self.source_files(), self.settings)
        if not articles:
            raise KorbenchError(f"{self.file()} has no article. Add a .txt file or a row for each.")
        listed, counted = self._listed(), self._counted(articles)
        sources = []
        for article in articles:
            own = dict.fromkeys(counted.get(article.key, ()), "frequent") | {
                word: category for word, category in listed.items() if keywords.is_in(word, article.text)
            }
            sources += [
                Source(
                    key=f"{article.key}:{word}" if word else article.key,
                    text=f"[{word}]\n{article.text}" if word else article.text,
                    data={"keyword": word, "category": category},
                )
                for word, category in (own or {"": ""}).items()
            ]
        return sources

    def _listed(self) -> Mapping[str, str]:
        given = self.settings.keywords
        if isinstance(given, str):
            return keywords.read_list(self.source_files("keywords").values(), self.settings)
        return {one_line(word): keywords.LISTED for word in given or () if one_line(word)}

    def _counted(self, articles: Sequence[Document], *, keep: bool = False) -> Mapping[str, Sequence[str]]:
        settings = self.settings
        if settings.keywords and not settings.keywords_per_month:
            return {}
        return keywords.frequent(
            articles,
            settings.keywords_per_month or _USUAL_KEYWORDS,
            settings.keywords_per_article,
            self._resolve(f"drafts/{self.name}/keywords.json"),
            keep=keep,
        )

    def columns(self, source: Source) -> Sequence[Column]:
        return (Column("question", width=60),)

    def screen(self, source: Source) -> str | None:
        return None if source.data["keyword"] else "The article holds none of the keywords."

    def requests(self, source: Source) -> Sequence[Request]:
        count = self.settings.questions_each
        own = self.settings.guidelines and tidy(text_of(self.file("guidelines"), self.settings))
        wanted = _FORMAT.format(count="one question" if count == 1 else f"{count} different questions")
        material = {"keyword": source.data["keyword"], "article": _article(source)}
        return [request_about(source, f"{own or _GUIDELINES}\n{wanted}", material, 128 + 192 * count)]

    def drafted(self, source: Source, replies: Sequence[str]) -> Sequence[Fields]:
        entries = list_in(replies[0], source, "questions", "question")[: self.settings.questions_each]
        texts = (entry.get("question") if isinstance(entry, dict) else entry for entry in entries)
        return [{"question": one_line(text)} for text in texts if isinstance(text, str)]

    def check(self, item: DraftItem) -> Iterable[Finding]:
        question = one_line(item.fields["question"])
        if not LETTER.search(question):
            return [Finding("There is no question.", "unusable")]
        return [Finding(doubt) for doubt in self._doubts(question, item.source)]

    def _doubts(self, question: str, source: Source) -> Iterator[str]:
        article, keyword = _article(source), source.data["keyword"]
        if len(question) > self.settings.max_characters:
            yield f"It has {len(question)} characters, and the most is {self.settings.max_characters}."
        if is_korean(question) != is_korean(article):
            yield "It is not in the language of the article."
        elif (
            is_korean(question)
            and not any(len(word) > 1 and word in article for word in content_words(question))
            and not keywords.is_in(keyword, question)
        ):
            yield "It shares no word with the article."
        if len(question.split()) < 3:
            yield "It is too short to make a claim."
        elif letters(question) in letters(article):
            yield "It is copied from the article."
        if _OPEN_QUESTION.search(question):
            yield "It is an open question, with which nobody can agree or disagree."
        if _POINTS_BACK.search(question):
            yield "It refers to the article, which respondents do not see."
        if added := _numbers(question) - _numbers(article):
            yield f"The article does not have the number {min(added)}."

    def check_together(self, items: Sequence[DraftItem]) -> Iterable[tuple[str, Finding]]:
        texts = {item.item_id: item.fields["question"] for item in items}
        for key, earlier, is_same in twins(texts):
            reason = f"It {'repeats' if is_same else 'is much like'} {earlier}: {texts[earlier]}"
            yield key, Finding(reason, "filter" if is_same else "flag")

    def rows(self, items: Sequence[DraftItem]) -> Sequence[Record]:
        opinions = [
            forms.question(item.fields["question"], "opinion")
            | {"category": item.source.data["category"], "draft_item": item.item_id}
            for item in items
        ]
        return [*opinions, *self._checks(items)]

    def files(self, items: Sequence[DraftItem]) -> Mapping[str, str | Sequence[Record]]:
        made = forms.deal(self.rows(items), self.settings.questions_per_form, self.settings.seed)
        needed = forms.responses_needed(self._population(), self.settings.error_bound, len(made))
        return {
            **{f"forms/form-{number:02}.xlsx": form for number, form in enumerate(made, 1)},
            "responses_needed.csv": needed,
        }

    def _population(self) -> Mapping[str, Mapping[str, float]]:
        if self.settings.population is None:
            return {}
        return read_population(self.file("population"), self.settings)

    def _checks(self, items: Sequence[DraftItem]) -> Sequence[Record]:
        if self.settings.checks:
            return forms.read_checks(self.file("checks"), self.settings)
        return forms.usual_checks([item.fields["question"] for item in items])


def _article(source: Source) -> str:
    return source.text.partition("\n")[2]


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}

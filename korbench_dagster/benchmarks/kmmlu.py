"""KMMLU: expert-level questions from Korean exams, in 45 subjects, and its hard subset."""

import re
from collections.abc import Iterator
from pathlib import Path

from korbench_dagster.benchmarks.base import HubSource
from korbench_dagster.benchmarks.choice import EXPLANATION
from korbench_dagster.benchmarks.option_lists import option_lines
from korbench_dagster.benchmarks.split_dataset import SplitDataset, complete_rows, numbered_gold
from korbench_dagster.core.records import Item, Protocol
from korbench_dagster.readers.splits import SplitFile

_SUBJECTS_BY_DOMAIN = {
    "applied_science": """
        aviation_engineering_and_maintenance electronics_engineering energy_management
        environmental_science gas_technology_and_engineering geomatics industrial_engineer
        machine_design_and_manufacturing maritime_engineering nondestructive_testing
        railway_and_automotive_engineering telecommunications_and_wireless_technology
    """,
    "humss": """
        accounting criminal_law economics education korean_history law management
        political_science_and_sociology psychology social_welfare taxation
    """,
    "other": """
        agricultural_sciences construction fashion food_processing health
        interior_architecture_and_design marketing patent public_safety real_estate
        refrigerating_machinery
    """,
    "stem": """
        biology chemical_engineering chemistry civil_engineering computer_science ecology
        electrical_engineering information_technology materials_engineering math mechanical_engineering
    """,
}
DOMAINS = {subject: domain for domain, names in _SUBJECTS_BY_DOMAIN.items() for subject in names.split()}
# Every other subject has 1,000 test rows.
_SMALL_SUBJECTS = {
    **dict.fromkeys(("accounting", "education", "health", "korean_history", "patent"), 100),
    "economics": 130,
    **dict.fromkeys(("criminal_law", "real_estate", "taxation"), 200),
    **dict.fromkeys(("math", "political_science_and_sociology"), 300),
    **dict.fromkeys(("chemistry", "maritime_engineering"), 600),
}
# Every other subject has 100 rows in KMMLU-Hard.
_SMALL_HARD_SUBJECTS = {
    **{"accounting": 46, "economics": 42, "education": 23, "health": 23, "korean_history": 44},
    **{"patent": 51, "political_science_and_sociology": 90, "real_estate": 89, "taxation": 96},
}
_LETTERS = ("A", "B", "C", "D")


class Kmmlu(SplitDataset):
    title = "KMMLU"
    licence = "CC BY-ND 4.0"
    source = HubSource("HAERAE-HUB/KMMLU", "d61b3f19e552c576bf5960dd24289763edc36a88", branch="main")
    published_rows = dict.fromkeys(DOMAINS, 1000) | _SMALL_SUBJECTS
    subset_names = tuple(DOMAINS)
    example_split = "dev"
    file_example = "Accounting-test.csv"

    def items_in(self, path: Path, file: SplitFile) -> Iterator[Item]:
        for row in complete_rows(path, ("question", "answer", *_LETTERS), self.settings):
            choices = tuple(map(row.text, _LETTERS))
            # A fault in a download is only reported, since the user cannot mend it.
            if self.settings.path and not "".join(choices).strip():
                raise row.error(
                    "the row has no options. Fill them in, or remove it if it is a total or a note."
                )
            subject = file.config
            if subject not in DOMAINS:
                category = self.subset_for(row.text("Category"))
                subject = category if category in DOMAINS else subject or category or "kmmlu"
            reasoning = row.text("cot").strip() if file.split == self.example_split else ""
            item = Item(
                item_id="",
                subset=subject,
                question=row.text("question"),
                choices=choices,
                gold=numbered_gold(row, "answer", first=1, count=len(_LETTERS)),
                groups={"domain": DOMAINS[subject]} if subject in DOMAINS else {},
                extra={EXPLANATION: reasoning} if reasoning else {},
            )
            yield self.annotated(item, row)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        labels = self.labels(item, protocol)
        name = "알파벳" if labels == _LETTERS else "기호"
        instruction = f"다음 문제를 읽고 정답의 {name}만 답하세요.\n\n" if protocol == "generate" else ""
        options = "" if protocol == "option_text" else option_lines(labels, item.choices, None) + "\n"
        return f"{instruction}{item.question.strip()}\n{options}정답："


class KmmluHard(Kmmlu):
    title = "KMMLU-Hard"
    source = HubSource("HAERAE-HUB/KMMLU-HARD", "58564a93d9f8d302a5a5ae41ab2f901dc303d5e1", branch="main")
    published_rows = dict.fromkeys(DOMAINS, 100) | _SMALL_HARD_SUBJECTS
    file_example = "accounting-hard-test.csv"

    def subset_for(self, spelling: str) -> str:
        return super().subset_for(re.sub(r"(?i)[-_ ]hard$", "", spelling))

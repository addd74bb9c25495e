"""KoSimpleQA: short questions of fact about Korea."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from korbench_dagster.benchmarks.base import Listing, UrlSource
from korbench_dagster.benchmarks.item_ids import subset_named, with_item_ids
from korbench_dagster.benchmarks.judged.base import Conversations, JudgeSettings, conversation
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Request
from korbench_dagster.readers import find_by_stem, read_table
from korbench_dagster.scorers.base import Scorer

_STEMS = ("updated_kosimpleqa_with_trans", "kosimpleqa")  # the paper's second version, and its first


class KoSimpleQA(Conversations[JudgeSettings]):
    title = "KoSimpleQA"
    licence = "Unconfirmed: CC BY 4.0 according to others' ports"
    # The commit and the checksum are as another project pins them.
    source = UrlSource(
        "https://raw.githubusercontent.com/naver-ai/KoSimpleQA/1bdbb613c39973538239a161ea2425d763b25fe8",
        {f"{_STEMS[0]}.json": "4d6d41c70dcffc32a794c454fb832eb0088ea63bc3c99c1009f04fbd49ab68a8"},
    )
    published_total = 938
    reply_tokens = 2048

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file:
            return list(listing.names)
        for stem in _STEMS:
            if name := find_by_stem(listing.names, stem):
                return [name]
        raise KorbenchError(
            f"{listing.location} has no {_STEMS[0]}.json and no {_STEMS[1]}.json. "
            "Point `path` at the file, or leave it out to download it."
        )

    def read(self, files: Mapping[str, Path]) -> list[Item]:
        (path,) = files.values()
        aliases = {"content": ("problem",), "category": ("topic",)}
        items = []
        for row in read_table(path, required=("content", "answer"), aliases=aliases).rows:
            question, answer = row.text("content"), row.text("answer")
            if not (question.strip() and answer.strip()):
                raise row.error("'content' or 'answer' is empty. Fill it in, or remove the row.")
            item = conversation("", subset_named(row.text("category")) or "default", [question], [answer])
            items.append(self.annotated(item, row))
        return with_item_ids(items)

    def request(self, item: Item) -> Request:
        return replace(super().request(item), temperature=1.0)

    @property
    def scorer(self) -> Scorer:
        from korbench_dagster.scorers.judge.simpleqa import SimpleQAJudge

        return SimpleQAJudge(self.settings.judge or ())

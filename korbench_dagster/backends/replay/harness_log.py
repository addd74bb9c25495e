"""A file that lm-evaluation-harness wrote with --log_samples."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from korbench_dagster.backends.base import Job
from korbench_dagster.backends.replay.harness_documents import difference, squeezed, texts_in
from korbench_dagster.backends.replay.harness_files import FAMILIES, first_record, recorded_shots, task_of
from korbench_dagster.backends.replay.harness_targets import Logged, following_targets
from korbench_dagster.backends.replay.prompts import turns_in
from korbench_dagster.backends.replay.saved import Saved, finite_numbers, whole_number
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Item, Kind, Protocol
from korbench_dagster.readers import Row, column_key, read_table

_OUR_NAMES = {
    "loan_word": "loan_words",
    "rare_word": "rare_words",
    "kpop": "popular",
    "function": "functional",
    "text": "textual",
}
_VARIETY = re.compile(r"^(?:(?:cot|direct|hard|cul|lang)_)+")
_LABEL = re.compile(r"\(?[A-Ja-j]\)?[.:]?|\(?\d{1,2}\)?[.번]?|[①-⑩]")
_ANSWER_CUE = re.compile(r"(?:정답|답변|긍부정|Answer) ?[:：]")


class _Sample(NamedTuple):
    doc_id: int
    document: dict[str, Any]
    context: str  # for several chat turns, their JSON
    turns: list[tuple[str, str]] | None
    continuations: list[str]
    results: list[Any]  # one for each continuation, or the generated text


class HarnessLog:
    def __init__(self, path: Path, configured_shots: int | None) -> None:
        self.path = path
        self.task = task_of(path)
        self.family = next((family for family in FAMILIES if self.task.startswith(f"{family}_")), None)
        self._configured_shots = configured_shots

    @cached_property
    def shots(self) -> int | None:
        """From the results file of the same run, else from the config."""
        counts = recorded_shots(self.path)
        if len(counts) != 1:
            return self._configured_shots
        (count,) = counts
        if self._configured_shots not in (None, count):
            raise KorbenchError(
                f"{self.path} is a {count}-shot run by the results file beside it, "
                f"but the model's `shots` is {self._configured_shots}. Remove that setting."
            )
        return count

    @cached_property
    def _kind(self) -> Kind:
        first = first_record(self.path).get("resps")
        while isinstance(first, list) and first and isinstance(first[0], list):
            first = first[0]
        scored = isinstance(first, list) and len(first) == 2 and str(first[1]) in ("True", "False")
        return "likelihood" if scored else "generate"

    def is_foreign_to(self, benchmark: str) -> bool:
        """Whether the names alone show that it is a log of another benchmark."""
        named = [family for family in (*FAMILIES, "kite", "kornat") if family in benchmark.lower()]
        return bool(named and self.family) and self.family not in named

    def kinds(self, benchmark: str) -> set[Kind]:
        return set() if self.is_foreign_to(benchmark) else {self._kind}

    def contents(self) -> Iterator[str]:
        yield f"the lm-evaluation-harness task '{self.task}' with {self.shots or 0} shots"

    def belongs_to(self, job: Job) -> bool:
        if self.family == "click":
            # Its documents have ids of their own, and other benchmarks have subsets named like its own.
            document = first_record(self.path).get("doc")
            own_id = document.get("id") if isinstance(document, dict) else None
            subsets = {self._subset_names()[0], *(item.subset for item in job.items.values())}
            return any(job.knows_item(f"{subset}/{own_id}") for subset in subsets) or "click" in job.benchmark
        return self._subset(job) is not None

    def _subset_names(self) -> list[str]:
        """What the task's subset may be called here, the likeliest first."""
        if self.family:
            name = _VARIETY.sub("", self.task.removeprefix(f"{self.family}_"))
            return [_OUR_NAMES.get(name, name)]
        words = self.task.split("_")
        return ["_".join(words[start:]) for start in range(len(words))]

    def _subset(self, job: Job) -> str | None:
        selected = {column_key(item.subset): item.subset for item in job.items.values()}
        for name in self._subset_names():
            if job.knows_item(f"{name}/0"):
                return name
            if not self.family and column_key(name) in selected:
                return selected[column_key(name)]
        return None

    def saved_for(self, job: Job, usual_labels: Mapping[str, Sequence[str]]) -> list[Saved]:
        return following_targets(list(self._logged(job)), usual_labels)

    def _logged(self, job: Job) -> Iterator[Logged]:
        if (self.shots or 0) != job.shots or not self.belongs_to(job):
            return
        subset = self._subset(job)
        items = [item for item in job.items.values() if not item.is_example]
        members = [item for item in items if item.subset == subset]
        if not members and self.family != "click":
            return
        by_question = defaultdict(list)
        for item in items if self.family == "click" else ():
            by_question[squeezed(item.question)].append(item)
        taken: set[str] = set()
        for row, sample in self._samples():
            if self.family == "click":
                found = self._by_content(row, sample, by_question, taken, job)
            else:
                found = _by_position(row, sample, members)
            if found is not None:
                taken.add(found.item_id)
                yield Logged(self._saved(row, sample, found), found, sample.continuations)

    def _samples(self) -> Iterator[tuple[Row, _Sample]]:
        """Each document once. The harness repeats it for every filter, with the same raw responses."""
        first_lines: dict[tuple[int, str], int] = {}
        seen: dict[int, _Sample] = {}
        for row in read_table(
            self.path, required=("doc_id", "doc", "resps", "arguments"), verbatim=True
        ).rows:
            sample = _sample(row)
            earlier = first_lines.setdefault((sample.doc_id, row.text("filter")), row.line)
            # Older versions do not name the filter.
            is_other_filter = row.has("filtered_resps") and not row.has("filter")
            if earlier != row.line and not (is_other_filter and seen[sample.doc_id] == sample):
                raise row.error(
                    f"doc_id {sample.doc_id} is repeated from line {earlier}. Keep one of the two."
                )
            if sample.doc_id not in seen:
                seen[sample.doc_id] = sample
                if self.shots is None and _has_examples(sample):
                    raise row.error(
                        "the prompt seems to hold examples, but no results file beside it says how many. "
                        "Set the model's `shots`."
                    )
                yield row, sample

    def _by_content(
        self, row: Row, sample: _Sample, by_question: dict[str, list[Item]], taken: set[str], job: Job
    ) -> Item | None:
        """The harness sorts CLIcK into categories by rules of its own, so its row numbers are not ours."""
        own_id = sample.document.get("id")
        alike = [
            item
            for item in by_question.get(squeezed(str(sample.document.get("question"))), ())
            if item.item_id not in taken and not difference(item, sample.document, sample.continuations)
        ]
        if alike:
            return next((item for item in alike if item.item_id.endswith(f"/{own_id}")), alike[0])
        if (item_id := f"{self._subset_names()[0]}/{own_id}") in job.items and item_id not in taken:
            raise row.error(
                f"the document differs from the item {item_id}. Use the files that the harness read."
            )
        return None

    def _saved(self, row: Row, sample: _Sample, item: Item) -> Saved:
        generated = not sample.continuations
        values = [result[0] if isinstance(result, list) and result else result for result in sample.results]
        if generated and not isinstance(values[0], str | None):
            raise row.error(
                "'resps' holds no generated text. Only generated and multiple-choice tasks replay."
            )
        return Saved(
            row=row,
            place=f"{self.path.name}, line {row.line}",
            item_id=item.item_id,
            protocol=_protocol(sample, item),
            text=values[0] if generated else None,
            logprobs=None if generated else finite_numbers(values, row, "resps"),
            prompt=sample.context,
            task=self.task,
        )


def _sample(row: Row) -> _Sample:
    doc_id, document, arguments = whole_number(row, "doc_id"), row.get("doc"), row.get("arguments")
    try:
        # Older versions write lists where newer ones write gen_args_0 and arg_0.
        calls = [_values(call) for call in _values(arguments)]
        context, results = calls[0][0], [repeats[0] for repeats in map(_values, row.get("resps"))]
        continuations = [call[1] for call in calls if isinstance(call[1], str)]
    except (TypeError, IndexError):
        results, context = [], None
    if turns := turns_in(context):
        messages = [{"role": role, "content": text} for role, text in turns]
        context = turns[0][1] if len(turns) == 1 else json.dumps(messages, ensure_ascii=False)
    if doc_id is None or not (results and isinstance(document, dict) and isinstance(context, str)):
        raise row.error(
            "this is no sample of lm-evaluation-harness: it needs doc_id, doc, arguments and resps."
        )
    return _Sample(doc_id, document, context, turns, continuations, results)


def _values(collection: Any) -> list[Any]:
    if not isinstance(collection, dict | list):
        raise TypeError
    if isinstance(collection, list):
        return collection
    # By number, in case the keys were reordered: gen_args_2 comes before gen_args_10.
    return [collection[key] for key in sorted(collection, key=lambda key: (len(key), key))]


def _by_position(row: Row, sample: _Sample, members: list[Item]) -> Item:
    if sample.doc_id >= len(members):
        raise row.error(
            f"doc_id {sample.doc_id} is beyond the {len(members)} items of '{members[0].subset}'. "
            "Use the files that the harness read."
        )
    item = members[sample.doc_id]
    if part := difference(item, sample.document, sample.continuations):
        raise row.error(
            f"doc_id {sample.doc_id} should be the item {item.item_id}, but the logged document differs "
            f"in its {part}. The harness read other rows, or read them in another order: use the same files."
        )
    return item


def _protocol(sample: _Sample, item: Item) -> Protocol:
    shown = [continuation.strip() for continuation in sample.continuations]
    if not shown:
        return "generate"
    are_labels = len(set(shown)) == len(shown) and all(map(_LABEL.fullmatch, shown))
    are_options = shown == [choice.strip() for choice in item.choices]
    # Where the options are themselves A to D, the prompt lists them, and they are labels all the same.
    return "label" if are_labels and not (are_options and shown[0] not in sample.context) else "option_text"


def _has_examples(sample: _Sample) -> bool:
    own, context = "\n".join(texts_in(sample.document)), sample.context
    if sample.turns:
        asked = [text for role, text in sample.turns if role == "user"]
        if len(asked) > 1:
            return True
        context = "".join(asked)
    if cues := len(_ANSWER_CUE.findall(context)):
        return cues > len(_ANSWER_CUE.findall(own)) + ("query" not in sample.document)
    return context.strip().count("\n\n") > own.count("\n\n")

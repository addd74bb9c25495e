"""The base tables, which Python fills. The tables derived from them are files in assets_sql/."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Columns = Mapping[str, tuple[str, str]]  # name -> SQL type, comment


@dataclass(frozen=True)
class BaseTable:
    comment: str
    columns: Columns


# What a column holds in a file that was written before it was added. For any other it is NULL.
DEFAULTS = {
    "variant": 0,
    "repeat": 0,
    "turn": 0,
    "repeats": 1,
    "points": 1.0,
    "n_missing": 0,
    "is_unreviewed": False,
    "caveats": [],
    "judged_by": [],
    "n_imported": 0,
    "origins": [],
}
# The columns of `cells` that the published tables of scores carry too.
# None of them is ever NULL, which would empty a NATURAL JOIN with `cells`.
MARKS = (
    *("is_limited", "is_partial", "is_unreviewed", "is_complete", "is_stale"),
    *("n_missing", "n_shortened", "caveats"),
)
MARKED_TABLES = ("judgements", "scores", "instruction_checks", "metrics")

_CELL: Columns = {
    "model": ("VARCHAR", "The model's name in korbench.yaml."),
    "benchmark": ("VARCHAR", "The benchmark's name in korbench.yaml."),
    "shots": ("INTEGER", "How many worked examples each prompt shows."),
    "protocol": ("VARCHAR", "label, option_text or generate. Results are not comparable across protocols."),
}
_ITEM_ID: Columns = {"item_id": ("VARCHAR", "<subset>/<key>.")}
_VARIANT: Columns = {
    "variant": ("INTEGER", "Tells apart the requests for one item, from 0."),
    "wording": ("INTEGER", "Which wording of the instruction was used, from 0."),
    "rotation": ("INTEGER", "Position p of the prompt showed option (p + rotation) modulo their number."),
}
_REPEAT: Columns = {
    "repeat": ("INTEGER", "Which sample of the request this is, from 0."),
    "turn": ("INTEGER", "Which turn of the conversation this is, from 0."),
}
_SAMPLE: Columns = {
    "is_sample": ("BOOLEAN", "True for korbench's model-written sample, which is no benchmark.")
}
_ORIGIN: Columns = {
    "imported_from": (
        "VARCHAR",
        "The project or bundle that the response came from; NULL if it was made here.",
    )
}
_USAGE: Columns = {
    "input_tokens": ("BIGINT", "Tokens given to the model."),
    "output_tokens": ("BIGINT", "Tokens that it generated."),
    "cost": ("DOUBLE", "What was paid when the model answered, at the prices configured then."),
}

BASE_TABLES = {
    "items": BaseTable(
        "One row per question that a benchmark scores.",
        {
            "benchmark": _CELL["benchmark"],
            "dataset": ("VARCHAR", "Equal for benchmark entries that read the same source."),
            **_ITEM_ID,
            "subset": ("VARCHAR", "The task or category."),
            "question": ("VARCHAR", "The question, as in the source."),
            "passage": ("VARCHAR", "A passage that the source keeps apart from the question."),
            "choices": ("VARCHAR[]", "The options; empty for free text."),
            "gold": ("INTEGER", "The right option, from 0."),
            "gold_text": ("VARCHAR", "The right answer's text."),
            "distribution": ("DOUBLE[]", "A survey's share for each option."),
            "groups": ("VARCHAR[]", "Further groupings in metrics, each as <prefix>:<name>."),
            "extra": ("VARCHAR", "The benchmark's own data, as JSON."),
            **_SAMPLE,
        },
    ),
    "errata": BaseTable(
        "One row per known defect in a benchmark's data. The text itself is left as it is.",
        {
            "benchmark": _CELL["benchmark"],
            **_ITEM_ID,
            "kind": ("VARCHAR", "The asset check that reports it."),
            "reason": ("VARCHAR", "What is wrong, and what korbench does about it."),
        },
    ),
    "draft_items": BaseTable(
        "One row per item of a draft, with where it stands and who wrote and reviewed it.",
        {
            "draft": ("VARCHAR", "The draft's name in korbench.yaml."),
            "item_id": ("VARCHAR", "The source's key, with a number where it has several items."),
            "source": ("VARCHAR", "What it was drafted from."),
            "prompt": ("VARCHAR", "Its prompt or question, with any edit."),
            "status": ("VARCHAR", "drafted, flagged, accepted or rejected."),
            "reason": ("VARCHAR", "Why it is flagged or rejected, or the flags that reviewers overruled."),
            "fields": ("VARCHAR", "All its columns on a review sheet, as JSON."),
            "response": ("VARCHAR", "What the model wrote for its source."),
            "is_model_written": ("BOOLEAN", "True if a model drafted it."),
            "written_by": ("VARCHAR", "That model's name in korbench.yaml, or else its author."),
            "model_id": ("VARCHAR", "That model's own name."),
            "reviewed_by": ("VARCHAR[]", "Whoever gave a verdict that counted."),
            "rounds_passed": ("INTEGER", "The rounds in which all reviewers accepted it or made one edit."),
            "is_edited": ("BOOLEAN", "True if a reviewer changed it."),
            "is_disputed": ("BOOLEAN", "True while the last round's reviewers disagree."),
            "verdicts": ("VARCHAR[]", "Who said what, for each round."),
        },
    ),
    "overlaps": BaseTable(
        "One row per item and file of the training corpus that holds much of it, from `korbench overlap`.",
        {
            "benchmark": _CELL["benchmark"],
            **_ITEM_ID,
            "file": ("VARCHAR", "The corpus's file."),
            "share": ("DOUBLE", "How much of the item's part is in one place there, stock phrases aside."),
            "is_contaminated": ("BOOLEAN", "True if that is enough to take the item out of overlap:clean."),
            "part": ("VARCHAR", "What was found: question, passage, or item for both with the options."),
            "line": ("BIGINT", "The file's line or row in which the copy begins, from 1."),
            "excerpt": ("VARCHAR", "The copy as the file has it, up to 400 characters."),
        },
    ),
    "predictions": BaseTable(
        "One row per request: what the model returned, unjudged.",
        {
            **_CELL,
            **_ITEM_ID,
            **_VARIANT,
            "prompt": ("VARCHAR", "The exact context. For several chat turns sent to an API, their JSON."),
            "response": ("VARCHAR", "The generated text, as it came."),
            "reasoning": ("VARCHAR", "The model's thinking, apart from its answer."),
            "choice_logprobs": (
                "DOUBLE[]",
                "Each option's log-likelihood, in the order that the prompt showed.",
            ),
            "status": ("VARCHAR", "ok, cut_off, refused, too_long, missing or failed."),
            "detail": ("VARCHAR", "Why the status is not ok."),
            "shots_dropped": ("INTEGER", "Shots left out to fit the model's window."),
            **_USAGE,
            "engine": ("VARCHAR", "The code path that ran, or the server's name for the model."),
            **_SAMPLE,
            **_REPEAT,
            "choice_labels": ("VARCHAR[]", "What a replayed prompt called the options; NULL for ours."),
            **_ORIGIN,
        },
    ),
    "judgements": BaseTable(
        "One row per request and judge, or two where replies are compared in both orders.",
        {
            **_CELL,
            **_ITEM_ID,
            "variant": _VARIANT["variant"],
            **_REPEAT,
            "judge": ("VARCHAR", "The judge's name in korbench.yaml."),
            "is_swapped": ("BOOLEAN", "True where this model's reply was shown second."),
            "prompt": ("VARCHAR", "What the judge was asked."),
            "response": ("VARCHAR", "Its last reply."),
            "reasoning": ("VARCHAR", "Its thinking, apart from that reply."),
            "score": ("DOUBLE", "The verdict, on the judge's scale; NULL if there is none."),
            "status": ("VARCHAR", "ok, or why there is no verdict. The next run asks for it again."),
            "detail": ("VARCHAR", "What the back end said of a failure."),
            "attempts": ("INTEGER", "How many replies the judge has given to this request."),
            **_USAGE,
            **_SAMPLE,
            **_ORIGIN,
        },
    ),
    "scores": BaseTable(
        "One row per request and metric.",
        {
            **_CELL,
            **_ITEM_ID,
            **_VARIANT,
            "subset": ("VARCHAR", "The item's task or category."),
            "answer": ("INTEGER", "The option that the model picked, from 0; NULL if none."),
            "answer_text": ("VARCHAR", "That option's text, or the free-text answer."),
            "position": ("INTEGER", "Where the prompt showed that option, from 0."),
            "confidence": ("DOUBLE", "That option's share of the options' probability."),
            "outcome": (
                "VARCHAR",
                "answered, or why not: invalid, refused, cut_off, too_long, missing, failed.",
            ),
            "matched_by": ("VARCHAR", "The answer_matcher that read the reply, where the rules could not."),
            "metric": ("VARCHAR", "The metric's name."),
            "value": (
                "DOUBLE",
                "A fraction; 0 without a usable answer; NULL while a judge has given no verdict.",
            ),
            "weight": ("INTEGER", "How many observations the value stands for, such as sub-instructions."),
            **_SAMPLE,
            **_REPEAT,
            "points": (
                "DOUBLE",
                "What the question counts for in a weighted metric, else 1. It is no count.",
            ),
        },
    ),
    "instruction_checks": BaseTable(
        "One row per sub-instruction of a prompt, with three verdicts.",
        {
            **_CELL,
            **_ITEM_ID,
            "position": ("INTEGER", "The sub-instruction's place in the prompt's list, from 0."),
            "instruction_id": ("VARCHAR", "The instruction type."),
            "strict": ("BOOLEAN", "The official scorer's strict verdict."),
            "loose": ("BOOLEAN", "The official scorer's loose verdict."),
            "corrected": ("BOOLEAN", "What a Korean reader would say."),
            "reason": ("VARCHAR", "Why the corrected verdict is what it is."),
            "groups": ("VARCHAR[]", "Further groupings in metrics."),
            **_SAMPLE,
            "variant": _VARIANT["variant"],
            **_REPEAT,
        },
    ),
    "metrics": BaseTable(
        "One row per cell, subset and metric, with a 95% interval.",
        {
            **_CELL,
            "subset": (
                "VARCHAR",
                "A subset; all pools them; macro is their unweighted mean; or <prefix>:<name>.",
            ),
            "metric": ("VARCHAR", "The metric's name."),
            "value": ("DOUBLE", "A fraction."),
            "ci_low": ("DOUBLE", "The lower end of the 95% interval."),
            "ci_high": ("DOUBLE", "The upper end of the 95% interval."),
            "n": ("BIGINT", "The denominator: responses, or sub-instructions for a metric over those."),
            "n_unanswered": ("BIGINT", "Those of n with no usable answer. They score 0."),
            "n_refused": ("BIGINT", "Those of n_unanswered that were refusals."),
            "n_invalid": ("BIGINT", "Those of n_unanswered that could not be read."),
            "n_items": (
                "BIGINT",
                "Distinct questions, which are the independent samples behind the interval.",
            ),
            **_SAMPLE,
        },
    ),
    "cells": BaseTable(
        "One row per model, benchmark and shot count that has results, with what is needed to repeat them.",
        {
            **_CELL,
            "benchmark_type": ("VARCHAR", "The benchmark's type."),
            "dataset": ("VARCHAR", "Equal for benchmark entries that read the same source."),
            "headline_metric": ("VARCHAR", "The metric that the leaderboard shows."),
            "headline_subset": ("VARCHAR", "Its subset: all, or macro. NULL means all."),
            **_SAMPLE,
            "is_limited": ("BOOLEAN", "True if `limit` left items out."),
            "is_partial": ("BOOLEAN", "True if subsets or rows of the published benchmark are absent."),
            "is_complete": ("BOOLEAN", "False while a lost request or a missing verdict awaits its retry."),
            "is_stale": ("BOOLEAN", "True if something that the result depends on has changed since."),
            "stale_reason": ("VARCHAR", "What changed."),
            "n_requests": ("BIGINT", "Requests in the cell."),
            "n_failed": ("BIGINT", "Requests that failed in transport, and verdicts that are missing."),
            "n_shortened": ("BIGINT", "Requests that lost shots, or did not fit the window at all."),
            **_USAGE,
            "engine": ("VARCHAR", "The code paths that ran, or the server's names for the model."),
            "model_fingerprint": ("VARCHAR", "A digest of model_identity."),
            "model_identity": ("VARCHAR", "Weights, dtype and decoding, as JSON."),
            "benchmark_settings": ("VARCHAR", "The benchmark's settings, as JSON."),
            "data_revision": ("VARCHAR", "The commit or address of a downloaded source."),
            "data_hashes": ("VARCHAR", "The SHA-256 of each source file, as JSON."),
            "versions": ("VARCHAR", "The versions of korbench and its libraries, as JSON."),
            "finished_at": ("VARCHAR", "When the metrics were computed, in ISO 8601."),
            "n_missing": ("BIGINT", "Requests for which a replay has no row. They score 0."),
            "caveats": ("VARCHAR[]", "What else a reader of the score must know."),
            "prompt_name": ("VARCHAR", "Which prompt made the result."),
            "repeats": ("INTEGER", "How many times each request was sampled."),
            "judged_by": ("VARCHAR[]", "Its judges. Scores compare only under the same ones."),
            "judge_identities": ("VARCHAR", "Each judge's identity, as JSON."),
            "scale_top": ("DOUBLE", "For a judge's scale, the points that a value of 1 stands for."),
            "n_imported": ("BIGINT", "Responses and verdicts that were made in another project."),
            "origins": ("VARCHAR[]", "The projects and bundles that those came from."),
            "is_unreviewed": ("BOOLEAN", "True if the items come from a draft with `reviews: 0`."),
        },
    ),
    "models": BaseTable(
        "One row per configured model, with its optional metadata.",
        {
            "model": _CELL["model"],
            "backend": ("VARCHAR", "How the model is reached."),
            "parameters": ("DOUBLE", "Its size."),
            "training_tokens": ("DOUBLE", "Its training tokens, in all languages."),
            "korean_tokens": ("DOUBLE", "Its Korean pretraining tokens."),
            "korean_focused": ("BOOLEAN", "Korean-focused, as against multilingual."),
            "family": ("VARCHAR", "Checkpoints of one family form a curve."),
            "step": ("BIGINT", "The checkpoint's training step."),
        },
    ),
    "suite_members": BaseTable(
        "One row per benchmark of a suite in korbench.yaml.",
        {
            "suite": ("VARCHAR", "The suite's name in korbench.yaml."),
            "benchmark": _CELL["benchmark"],
            "shots": _CELL["shots"],
            "place": ("INTEGER", "Its place in the suite's list, from 0."),
        },
    ),
    "ratings": BaseTable(
        "One row per rating that a person gave on a blind sheet in the project's ratings/ folder.",
        {
            "rating_id": ("VARCHAR", "The row's code on the sheet."),
            "rater": ("VARCHAR", "The sheet's rater column, else its file name."),
            "rating": (
                "DOUBLE",
                "1 for right, 0 for wrong, or a fraction. Points are divided by their scale's top.",
            ),
            "note": ("VARCHAR", "The rater's remark."),
            "sheet": ("VARCHAR", "The file in ratings/."),
            **_CELL,
            **_ITEM_ID,
            "variant": _VARIANT["variant"],
            "question": ("VARCHAR", "The question when the sheet was made."),
            "response": ("VARCHAR", "The response that was rated, whatever the model has said since."),
            "exported_metrics": ("VARCHAR[]", "The metrics that judged it when the sheet was made."),
            "exported_values": ("DOUBLE[]", "Their values then."),
        },
    ),
}


def build_table(name: str, rows: Iterable[Mapping[str, Any]], **constants: Any) -> "pa.Table":
    """A base table from rows, and from values that all rows share. A column in neither has its default."""
    import pyarrow as pa

    rows = list(rows)
    schema = arrow_schema(name)
    columns = [
        pa.repeat(pa.scalar(constants[column.name], column.type), len(rows))
        if column.name in constants
        else _array([row.get(column.name, DEFAULTS.get(column.name)) for row in rows], column.type)
        for column in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def with_present_columns(name: str, table: "pa.Table") -> "pa.Table":
    """A stored table, with the columns that have been added since."""
    whole = build_table(name, [{}] * len(table))
    columns = [(table if column in table.column_names else whole)[column] for column in whole.column_names]
    return whole.from_arrays(columns, names=whole.column_names).cast(whole.schema)


def arrow_schema(name: str) -> "pa.Schema":
    import pyarrow as pa

    types = {"VARCHAR": pa.string(), "INTEGER": pa.int32(), "BIGINT": pa.int64(), "DOUBLE": pa.float64()}
    types |= {"BOOLEAN": pa.bool_()} | {f"{sql}[]": pa.list_(arrow) for sql, arrow in types.items()}
    return pa.schema([(column, types[sql]) for column, (sql, _) in BASE_TABLES[name].columns.items()])


def _array(values: list[Any], kind: "pa.DataType") -> "pa.Array":
    import pyarrow as pa

    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # JSON can carry half of a surrogate pair, and UTF-8 cannot.
        return pa.array([as_stored(value) for value in values], kind)


def as_stored(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return [as_stored(part) for part in value] if isinstance(value, list | tuple) else value

"""Leaving out what a licence may forbid passing on: items, and whatever may quote them.

Text is kept only in the columns named here, so a column that is added later cannot leak.
"""

import re

from korbench_dagster.warehouse.database import identifier

_LABELS = {
    *("model", "model_a", "model_b", "next_model", "previous_model", "tied_with", "family", "backend"),
    *("benchmark", "benchmark_a", "benchmark_b", "benchmark_type", "dataset", "subset", "groups"),
    *("protocol", "protocol_a", "protocol_b", "metric", "headline_metric", "exported_metrics", "test"),
    "headline_subset",
    *("status", "outcome", "engine", "matched_by", "instruction_id", "kind", "verdict", "model_side"),
    *("model_fingerprint", "model_identity", "benchmark_settings", "data_revision", "data_hashes"),
    *("versions", "finished_at", "rating_id", "rater", "sheet", "factor", "origin", "source"),
    *("judge", "other_judge", "judged_by", "judge_identities", "caveats", "base_caveats", "prompt_name"),
    *("imported_from", "origins", "part"),
    *("suite", "lacking", "protocols", "licence", "draft", "written_by", "model_id", "reviewed_by"),
}
_QUOTING = {("draft_items", "source")}
_OWN_WORDS = {("overlaps", "file"), ("published_results", "note"), ("beside_published", "note")}
_NUMBERS = re.compile(r"(BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))(\[\])*")


def without_item_text(table: str, column: str, sql_type: str) -> str:
    """The SQL for a column, which is NULL where it may hold such text."""
    is_label = column in _LABELS and (table, column) not in _QUOTING
    if _NUMBERS.fullmatch(sql_type) or is_label or (table, column) in _OWN_WORDS:
        return f"own.{identifier(column)}"
    if column == "item_id":  # A vocabulary item's key is the very word that it asks for.
        digest = "split_part(own.item_id, '/', 1) || '/' || sha256(own.item_id)[:12]"
        return f"if(regexp_matches(own.item_id, '/.*\\p{{Hangul}}'), {digest}, own.item_id)"
    if column == "stale_reason":  # Any other reason is an error, which may quote a row of the source.
        return "if(NOT suffix(own.stale_reason, ' changed'), 'see `korbench status`', own.stale_reason)"
    return f"NULL::{sql_type}"

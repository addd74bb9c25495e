"""Where each item stands, after its checks and its rounds of review."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from korbench_dagster.core.spreadsheets import CUT_NOTICE, as_cell_text
from korbench_dagster.drafts.base import AnyDraft, DraftItem, Finding
from korbench_dagster.drafts.verdicts import OWN_KEYS, Verdict, code_of, tidy
from korbench_dagster.readers import column_key

Status = Literal["drafted", "flagged", "accepted", "rejected"]
_UNSEEN = "It was accepted before a flag arose. To leave it out, change that verdict."


@dataclass(frozen=True, kw_only=True)
class Drafted:
    """An item as it was first written."""

    item: DraftItem
    origin: str
    written_by: str
    model_id: str | None = None  # None where no model wrote it
    response: str | None = None
    problem: Finding | None = None  # why it is blank, or doubtful
    is_lost: bool = False  # its request failed, and will be retried


@dataclass
class Standing:
    drafted: Drafted
    item: DraftItem  # with its edits
    rounds_needed: int
    findings: list[Finding] = field(default_factory=list)
    next_round: int = 1
    rounds_passed: int = 0
    is_vouched_for: bool = False  # its present text was accepted as it stood, flags and all
    flags_shown: int | None = None  # on the sheet on which it was last accepted, if that has the column
    is_disputed: bool = False  # the last round's verdicts differ
    doubt: str | None = None  # why the last round decided nothing
    rejection: str | None = None
    reviewers: list[str] = field(default_factory=list)
    history: list[str] = field(default_factory=list)
    codes_heard: set[str] = field(default_factory=set)
    unread_edits: list[str] = field(default_factory=list)

    @property
    def code(self) -> str:
        return code_of(self.drafted.origin, self.item.fields, self.next_round)

    @property
    def is_edited(self) -> bool:
        return self.item != self.drafted.item

    @property
    def status(self) -> Status:
        if self.rejection or self.has("filter"):
            return "rejected"
        if self.doubt or self.has("unusable") or (self.findings and not self.is_vouched_for):
            return "flagged"
        return "accepted" if self.rounds_passed >= max(self.rounds_needed, 1) else "drafted"

    @property
    def reasons(self) -> list[str]:
        """An accepted item keeps the flags that its reviewers overruled."""
        reasons = (self.rejection, self.doubt, *(finding.reason for finding in self.findings))
        unseen = _UNSEEN if self.has_unseen_flag else None
        return list(dict.fromkeys(filter(None, (*reasons, unseen, *self.unread_edits))))

    @property
    def has_unseen_flag(self) -> bool:
        """It stays accepted: a new neighbour, setting or release must not take away a surveyed question."""
        is_new = self.flags_shown is not None and len(self.findings) > self.flags_shown
        return is_new and self.is_vouched_for and self.status == "accepted"

    @property
    def remarks(self) -> list[str]:
        """What needs attention, and no sheet will show."""
        unseen = [*(finding.reason for finding in self.findings), _UNSEEN] * self.has_unseen_flag
        return list(
            filter(None, (*self.history[-1:] * self.is_disputed, " ".join(unseen), *self.unread_edits))
        )

    @property
    def is_taken(self) -> bool:
        return self.status == "accepted" or (self.status == "drafted" and not self.rounds_needed)

    @property
    def awaits_review(self) -> bool:
        return self.status in ("drafted", "flagged") and not self.drafted.is_lost

    def has(self, effect: str) -> bool:
        return any(finding.effect == effect for finding in self.findings)


def standings_of(draft: AnyDraft, drafts: Sequence[Drafted], verdicts: Iterable[Verdict]) -> list[Standing]:
    by_code = defaultdict(list)
    for verdict in verdicts:
        by_code[verdict.code].append(verdict)
    columns = list(dict.fromkeys(name for drafted in drafts for name in drafted.item.fields))
    standings = [_reviewed(draft, drafted, by_code, columns) for drafted in drafts]
    usable = [standing for standing in standings if not (standing.has("unusable") or standing.has("filter"))]
    alive = {standing.item.item_id: standing for standing in usable if not standing.rejection}
    best_first = sorted(
        alive.values(),
        # Of two twins that were both accepted, the flag stays on the one whose reviewers saw it.
        key=lambda s: (
            s.status != "accepted",
            not s.is_vouched_for,
            not s.rounds_passed,
            s.status == "flagged",
            bool(s.flags_shown),
        ),
    )
    for item_id, finding in draft.check_together([standing.item for standing in best_first]):
        alive[item_id].findings.append(finding)
    if not draft.settings.reviews:
        _flag_twins_of_refused(draft, usable)
    return standings


def _flag_twins_of_refused(draft: AnyDraft, standings: Sequence[Standing]) -> None:
    """Where nobody has to read an item, a text that was rejected must not get in as its duplicate."""
    unread = {own.item.item_id: own for own in standings if own.status == "drafted"}
    if refused := [own.item for own in standings if own.rejection]:
        for item_id, finding in draft.check_together([*refused, *(own.item for own in unread.values())]):
            if item_id in unread:
                unread[item_id].findings.append(Finding(f"A reviewer rejected its twin. {finding.reason}"))


def _reviewed(
    draft: AnyDraft, drafted: Drafted, by_code: Mapping[str, Sequence[Verdict]], columns: Sequence[str]
) -> Standing:
    findings = [drafted.problem] if drafted.problem else []
    if all(finding.effect == "flag" for finding in findings):
        findings += _checked(draft, drafted.item)
    standing = Standing(drafted, drafted.item, draft.settings.reviews, findings)
    while not standing.rejection and (rows := by_code.get(standing.code)):
        standing.unread_edits += _unread_edits(draft, standing.item, rows, columns)
        if not (verdicts := [row for row in rows if row.decision]):
            break
        standing.codes_heard.add(standing.code)
        _hear_round(draft, standing, verdicts, columns)
        standing.next_round += 1
    return standing


def _checked(draft: AnyDraft, item: DraftItem) -> Iterable[Finding]:
    yield from draft.check(item)
    # A model can write half of a Hangul syllable's bytes.
    if "\ufffd" not in tidy(item.source.text):
        broken = (name for name, text in item.fields.items() if "\ufffd" in text)
        yield from (Finding(f"{name} has a broken character.") for name in broken)


@dataclass(frozen=True)
class _Wish:
    """What one verdict asks for."""

    rejects: bool = False
    changes: tuple[tuple[str, str], ...] = ()
    fault: str | None = None  # why it cannot be followed

    def told(self, *, with_texts: bool) -> str:
        if self.fault or not self.changes:
            return self.fault or ("rejects it" if self.rejects else "accepts it")
        edits = (f'{name} to "{text}"' if with_texts else name for name, text in self.changes)
        return f"edits {' and '.join(edits)}"


def _unread_edits(
    draft: AnyDraft, item: DraftItem, rows: Sequence[Verdict], columns: Sequence[str]
) -> Iterable[str]:
    """Not one that its reviewer, or anyone who wants the same, has given a verdict on in another sheet."""
    decided = [row for row in rows if row.decision]
    for row in rows:
        if row.decision or any(own.reviewer == row.reviewer for own in decided):
            continue
        wish = _wish_of(draft, item, row, columns)
        if wish != _Wish() and wish not in (_wish_of(draft, item, own, columns) for own in decided):
            yield f"Its row in {row.sheet} is changed, but has no verdict. Write edit, or undo the change."


def _hear_round(
    draft: AnyDraft, standing: Standing, verdicts: Sequence[Verdict], columns: Sequence[str]
) -> None:
    """A round passes only if all its reviewers want the same."""
    wishes = [_wish_of(draft, standing.item, verdict, columns) for verdict in verdicts]
    wish, standing.is_disputed = wishes[0], len(set(wishes)) > 1
    told = dict.fromkeys(
        f"{verdict.reviewer} {own.told(with_texts=standing.is_disputed)}"
        + (f" ({verdict.note})" if verdict.note else "")
        for verdict, own in zip(verdicts, wishes, strict=True)
    )
    account = f"Round {standing.next_round}: {'; '.join(told)}."
    standing.history.append(account)
    standing.reviewers = list(dict.fromkeys([*standing.reviewers, *(own.reviewer for own in verdicts)]))
    standing.doubt = None
    if standing.is_disputed or wish.fault:
        standing.doubt = f"Reviewers disagree. {account}" if standing.is_disputed else account
    elif wish.rejects:
        standing.rejection = account
    else:
        standing.is_vouched_for = not wish.changes
        shown = [own.cells["flags"] for own in verdicts if "flags" in own.cells]
        standing.flags_shown = max((len(text.splitlines()) for text in shown), default=None)
        if wish.changes:
            before = standing.item
            standing.item = replace(before, fields={**before.fields, **dict(wish.changes)})
            standing.findings = [*_lost_characters(before, standing.item), *_checked(draft, standing.item)]
        standing.rounds_passed += not standing.has("unusable")


def _wish_of(draft: AnyDraft, item: DraftItem, verdict: Verdict, columns: Sequence[str]) -> _Wish:
    """`columns` are those of all the items, of which a row may have only some."""
    if verdict.decision == "reject":
        return _Wish(rejects=True)
    editable = {column.name for column in draft.columns(item.source) if column.is_editable}
    changes = tuple(
        (name, cell)
        for name, text in {"source": item.source.text, **dict.fromkeys(columns, ""), **item.fields}.items()
        if (cell := verdict.cells.get(column_key(name))) is not None
        and not _is_unchanged(cell, text, exactly=verdict.decision == "edit" and name in editable)
    )
    if renamed := _renamed_columns(item, verdict, columns):
        return _Wish(fault=f"has a sheet without the header {renamed[0]}, so an edit there could be missed")
    # This also catches a sheet of which only some columns were sorted.
    if fixed := [name for name, _ in changes if name not in editable]:
        return _Wish(fault=f"has changed {' and '.join(fixed)}, which cannot be edited")
    if any(cell.endswith(CUT_NOTICE.strip()) for _, cell in changes):
        return _Wish(fault="has edited a text that was cut to fit its cell")
    if verdict.decision == "edit" and not changes:
        return _Wish(fault="asks for an edit, but has changed no cell")
    return _Wish(changes=changes)


def _renamed_columns(item: DraftItem, verdict: Verdict, columns: Sequence[str]) -> list[str]:
    """The fields whose headers are gone, where an unknown column holds something else than their texts."""
    known = OWN_KEYS | set(map(column_key, columns))
    gone = {name: text for name, text in item.fields.items() if column_key(name) not in verdict.cells}
    others = [cell for key, cell in verdict.cells.items() if cell and key not in known]
    return [
        name
        for name, text in gone.items()
        if others and text and not any(_is_unchanged(cell, text, exactly=False) for cell in others)
    ]


def _is_unchanged(cell: str, text: str, *, exactly: bool) -> bool:
    """What saving does to a cell is no edit. Korean Excel's CSV puts ? for what its code page lacks."""
    shown = as_cell_text(text)
    saved = [shown, "".join(c if _is_in_cp949(c) else "?" for c in shown)]
    saved.append("".join(c if _is_in_cp949(c) else "?" * (1 + (c > "\uffff")) for c in shown))
    if exactly:
        return cell in map(tidy, saved)
    return _as_displayed(cell) in map(_as_displayed, saved)


def _as_displayed(text: str) -> str:
    text = " ".join(tidy(text).split())
    if re.fullmatch(r"[+-]?(\d{1,3}(,\d{3})+|\d{1,15})(\.\d+)?", text):
        return repr(float(text.replace(",", "")))
    return text.upper() if text.lower() in ("true", "false") else text


def _is_in_cp949(character: str) -> bool:
    return bool(character.encode("cp949", "ignore"))


def _lost_characters(before: DraftItem, after: DraftItem) -> Iterable[Finding]:
    for name, text in before.fields.items():
        edited = after.fields[name]
        could_be_lost = not all(map(_is_in_cp949, as_cell_text(text)))
        if could_be_lost and all(map(_is_in_cp949, edited)) and edited.count("?") > text.count("?"):
            yield Finding(f"Saving as CSV seems to have turned characters of {name} into '?'.")

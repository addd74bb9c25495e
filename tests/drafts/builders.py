"""Model-written sources, and a type of draft's own steps without a project."""

import json

from pydantic import TypeAdapter

from korbench_dagster.drafts.base import DraftItem

ARTICLES = {
    "2025-03/wage.txt": "최저임금 인상 논의\n\n최저임금을 올리자는 노동계와 소상공인의 부담을 걱정하는 "
    "경영계가 맞섰다. 최저임금은 3년째 물가보다 적게 올랐다.",
    "2025-03/retire.txt": "정년 연장 논의\n\n정년을 65세로 늦추자는 법안이 나왔다. "
    "정년이 늘면 청년의 일자리가 준다는 걱정도 있다.",
    "2025-04/phone.txt": "교실의 휴대전화\n\n휴대전화를 걷는 학교가 늘었다. "
    "학생들은 휴대전화가 없으면 불안하다고 한다.",
}
PASSAGE = (
    "세종은 1443년에 훈민정음을 만들었다. 훈민정음은 처음에 스물여덟 글자였다. 오늘날에는 스물네 글자를 쓴다."
)


def configured(kind, root, **settings):
    draft = kind("test", TypeAdapter(kind.settings_type).validate_python({"type": "test", **settings}))
    draft.attach(root.joinpath)
    return draft


def items_of(draft, reply=None):
    return [
        DraftItem(item_id=f"{source.key}-{number}", source=source, fields=fields)
        for source in draft.sources()
        if not draft.screen(source)
        for number, fields in enumerate(draft.drafted(source, [json.dumps(reply)] * bool(reply)))
    ]


def findings(draft, item, **edits):
    edited = DraftItem(item_id=item.item_id, source=item.source, fields={**item.fields, **edits})
    return [f"{finding.effect}: {finding.reason}" for finding in draft.check(edited)]

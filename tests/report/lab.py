"""A small project with every kind of result, and replies that try to be markup or formulas."""

import random

from korbench_dagster import demo
from tests.projects import CHANCE, ProjectFolder, as_csv, build, haerae_rows
from tests.replays import write_lines

SKILLS = {"강한-모델": 0.95, "middle": 0.5, "weak": 0.3}
SUBSETS = {"general_knowledge": "KGK", "history": "HI"}
ROWS = 20
HOSTILE = [
    "<script>window.ran = 1</script>",
    "</script><script>window.ran = 2</script><!--<script>",
    '<img src="missing.png" onerror="window.ran = 3">',
    '"><svg onload="window.ran = 4"></svg><iframe src="missing.html"></iframe>',
    '<link rel="stylesheet" href="missing.css"><style>body { display: none }</style>',
    "{{ 7 * 7 }} ${window.ran = 5} \u2028 \x1b[31m \u202e",
    "=1+1",
    '@SUM(1,"둘")\n셋',
]
HOSTILE_SUBSET = '<b onclick="window.ran=6">|=1'
# Every item or reply holds one of these.
ITEM_TEXT = [
    "의 답은",
    "보기 1",
    "정답은",
    "window.ran = ",
    "도서관",
    "매우 동의",
    "제주도",
    "누리",
    "비밀 질문",
]


def lab_project(root):
    models = {
        name: {
            "backend": "replay",
            "path": f"{name}.jsonl",
            "metadata": {"parameters": skill * 1e10, "family": "run", "step": int(skill * 1000)},
        }
        for name, skill in SKILLS.items()
    }
    benchmarks = {
        "haerae": {"path": "haerae", "shots": [0, 2], "protocol": "generate"},
        "labels": {"type": "haerae", "path": "haerae", "protocol": "label", "limit": 3},
        "social": {"type": "kornat_social", "path": "data/kornat"},
        "kite": {"type": "instructions", "path": "kite.jsonl"},
        "exam": {"type": "multiple_choice", "path": "exam.csv"},
    }
    for name, model in models.items():
        model["benchmarks"] = list(benchmarks) if name == "middle" else ["haerae"]
    project = ProjectFolder(root, shots=[0], models=models | {"chance": CHANCE}, benchmarks=benchmarks)
    demo.copy_sample(project.root)
    for code in SUBSETS.values():
        project.write(f"haerae/HAERAE-Bench-v1-{code}.csv", as_csv(haerae_rows(ROWS, code)))
    exam = {"question": f"비밀 질문 {HOSTILE[2]}", "A": HOSTILE[0], "B": "=2+2", "answer": "A"}
    keys = {"누리": HOSTILE_SUBSET, "q2": "plain"}
    project.write("exam.csv", as_csv([{"id": key, "subset": subset} | exam for key, subset in keys.items()]))
    prompt = {
        "key": 1,
        "prompt": "제주도를 쉼표 없이 소개하고 제목을 다세요.",
        "instruction_id_list": ["punctuation:no_comma", "detectable_format:title"],
        "kwargs": [{}, {}],
    }
    write_lines(project.root / "kite.jsonl", [prompt])
    for name in SKILLS:
        write_lines(project.root / f"{name}.jsonl", _replies(name))
    return build(project)


def _replies(name):
    draw = random.Random(name)
    for shots in (0, 2):
        for subset in SUBSETS:
            for row in range(ROWS):
                pick = row % 5 if draw.random() < SKILLS[name] else (row + 1) % 5
                is_hostile = (name, shots, subset) == ("weak", 0, "history") and row < len(HOSTILE)
                response = HOSTILE[row] if is_hostile else f"정답은 {pick + 1}번"
                key = {"item_id": f"{subset}/{row}", "shots": shots}
                yield key | {"benchmark": "haerae", "response": response}
                yield key | {"benchmark": "labels", "choice_logprobs": [-1 - (k != pick) for k in range(5)]}
    yield {"benchmark": "kite", "item_id": "kite/1", "response": "제주도는 섬입니다."}
    yield {"benchmark": "exam", "item_id": "plain/q2", "response": "A"}
    yield from ({"benchmark": "social", "item_id": f"Social Values/{n}", "response": "4"} for n in range(5))

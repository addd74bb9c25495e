import pytest

from tests.projects import as_csv


def exam_rows(count, first=0):
    return [
        {"question": f"문제 {row}의 답은?", "A": "하늘", "B": "바다", "C": "나무", "answer": "ABC"[row % 3]}
        for row in range(first, first + count)
    ]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The current folder, with an exam of six questions in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exam.csv").write_text(as_csv(exam_rows(6)), encoding="utf-8")
    return tmp_path

"""Finding questions in files. All text here is model-written or drawn at random."""

import bz2
import gzip
import json
import lzma
import random
import tracemalloc
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.overlap import corpus, scanning
from korbench_dagster.overlap.index import Question, build_index, recognizable
from korbench_dagster.overlap.letters import bare

STEM = "다음 중 밑줄 친 부분에 대한 설명으로 가장 적절하지 않은 것을 고르시오."
TEXT = "조선 후기 보부상이 장시를 돌며 팔던 물건 3가지는 무엇이며, Market Day는 며칠마다 열렸는가?"
OPTIONS = ("소금", "무명", "놋그릇")


def noise(letters, seed=0):
    draw = random.Random(seed)
    return " ".join(
        "".join(chr(draw.randrange(0xAC00, 0xD7A4)) for _ in range(5)) for _ in range(letters // 5)
    )


def asked(text, passage="", choices=OPTIONS):
    return Question(text, passage, choices)


def found_in(path, questions, workers=1):
    """By question: its share, whether that contaminates it, and the sighting."""
    index, targets = build_index(questions)
    ((_, found),) = scanning.scan_files(index, {path: path.stat().st_size}, workers)
    if isinstance(found, KorbenchError):
        raise found
    seen = sorted(
        (bool(own.found >= index.needed[n]), own.found / index.size[n], own, targets[n].owners)
        for n, own in found.items()
    )
    return {owner: (share, is_so, own) for is_so, share, own, owners in seen for owner in owners}


@pytest.fixture
def search(tmp_path):
    def searched(content, questions=None, name="corpus.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return found_in(tmp_path / name, questions or [asked(TEXT)], **options)

    return searched


def flagged(found):
    return sorted(number for number, (_, is_so, _) in found.items() if is_so)


def test_letters_are_what_unicode_composes():
    syllables = "".join(map(chr, range(0xAC00, 0xD7A4)))
    texts = [
        unicodedata.normalize("NFD", syllables),
        "",
        "Ｋ-팝, café ①\u200b樂\ud83d😀",
        "가\u11a8 각\u11a8",
    ]
    assert bare(texts) == [syllables, "", "k팝cafe1" + unicodedata.normalize("NFC", "樂"), "각각\u11a8"]


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text: text.replace(" ", ""),
        lambda text: "\n".join(text),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: " ".join(unicodedata.normalize("NFD", text)),
        lambda text: text.replace(" ", "\u200b…「").replace("3", "３").upper(),
    ],
)
@pytest.mark.parametrize("before", range(4))
def test_no_spelling_and_no_alignment_hides_a_copy(search, disguise, before):
    assert search("가" * before + disguise(TEXT))[0][:2] == (1, True)


def test_the_share_is_of_one_copy_and_not_of_scraps(search):
    text = noise(100)
    assert search(text[:48], [asked(text)])[0][:2] == (0.4, False)
    assert search(text[:60] + "아니 " + text[66:], [asked(text)])[0][:2] == (0.95, True)
    scraps = "".join(text[start : start + 18] + noise(500, start + 1) for start in range(0, 120, 6))
    assert search(scraps, [asked(text)]) == {}


def test_stock_phrases_flag_nothing_and_hide_nothing(search):
    questions = [asked(f"{STEM} {noise(20, n)}") for n in range(5)]
    questions += [asked(STEM, choices=(noise(10, n), noise(10, n + 1))) for n in (10, 20)]
    questions += [asked(f"{STEM} {word}의 뜻은?") for word in ("가람", "미르")]
    assert search(f"{STEM} {noise(50, 99)} {STEM} 누리의 뜻은? 소금 무명", questions) == {}
    copies = [noise(20, 3), f"{STEM} (A) {noise(10, 20)} (B) {noise(10, 21)}", questions[8].question]
    assert flagged(search("\n".join(copies), questions)) == [3, 6, 8]


def test_a_short_question_counts_with_its_options_and_a_passage_for_all_its_questions(search):
    passage = noise(80)
    questions = [asked("장에서 판 것은?"), asked("예?", choices=("네", "아뇨")), *[asked(TEXT)] * 6]
    questions += [asked(f"{n}번째 문단의 주제는?", passage) for n in range(6)]
    assert search("장에서 판 것은? 그것은 아무도 모른다. 예? 네 아뇨", questions) == {}
    assert flagged(search("장에서 판 것은?\n① 소금 ② 무명 ③ 놋그릇", questions)) == [0]
    assert flagged(search(TEXT + passage, questions)) == list(range(2, 14))
    assert flagged(search("장에서 판 것은?\n가. 소금 나. 무명 다. 놋그릇", questions)) == [0]
    assert not any(1 in target.owners for target in build_index(questions)[1])


def test_a_question_that_is_asked_with_and_without_options_is_found_for_both(search):
    once, twice = noise(20, 1), noise(20, 2)
    questions = [asked(once), asked(once, choices=())]
    questions += [asked(twice, choices=own) for own in ((), OPTIONS, ("베", "삼", "모시"))]
    assert flagged(search(f"{once}\n{twice}", questions)) == [0, 1, 2]


def test_options_that_many_items_share_make_no_short_question_recognizable():
    texts = ["값이 너무 비싸요", *(noise(15, n) for n in range(4))]
    assert recognizable(build_index([asked(text, choices=("부정", "긍정")) for text in texts])[1]) == {
        1,
        2,
        3,
        4,
    }


@pytest.mark.parametrize("fields", [{"choices": OPTIONS}, dict(zip("ABC", OPTIONS, strict=True))])
def test_the_names_of_json_fields_hide_no_short_question(search, fields):
    questions = [asked("장에서 판 것은?"), asked('{"name": "보부상", "goods": "소금"} 꼴로 답하라')]
    rows = [{"question": questions[0].question, **fields}, {"text": questions[1].question}]
    assert flagged(search("\n".join(map(json.dumps, rows)), questions, "a.jsonl")) == [0, 1]


def as_parquet(rows, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, sink, **options)
    return sink.getvalue().to_pybytes()


LINES = ['첫 "줄"\\', "둘째 줄", f'그는 "{TEXT}"라고 물었다.', "끝"]
CHATS = [{"id": n, "messages": [{"role": "user", "content": line}]} for n, line in enumerate(LINES)]
FORMATS = {
    "a.txt": "\r\n".join(LINES).encode("utf-8-sig"),
    "cp949.txt": "\n".join(LINES).encode("cp949"),
    "wide.txt": "\n".join(LINES).encode("utf-16"),
    "a.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in CHATS).encode(),
    "escaped": "\n".join(json.dumps(row).replace(" ", "\\n") for row in CHATS).replace(":\\n", ":").encode(),
    "broken.jsonl": b'{"a": "\\x\\u12\n\xff\n' + json.dumps(CHATS[2]).encode()[:-9],
    "a.parquet": as_parquet([{"n": 1, "image": b"\xff", "text": line} for line in LINES], compression="zstd"),
    "chats.parquet": as_parquet([{"messages": None}, *CHATS[1:]], row_group_size=2),
    "inner.jsonl": "\n".join(json.dumps({"chat": json.dumps(row)}) for row in CHATS).encode(),
    "inner.parquet": as_parquet([{"chat": json.dumps(row)} for row in CHATS]),
    "inner.tsv": "\n".join("1\t" + json.dumps(f"\n\x1e{line}") for line in LINES).encode(),
    "bytes.parquet": as_parquet([{"text": line.encode()} for line in LINES]),
    "odd.parquet": as_parquet(
        pa.table(
            {
                "kind": pa.array(["a", None, "b", "a"]).dictionary_encode(),
                "pages": pa.array([[(1, line)] for line in LINES], pa.map_(pa.int8(), pa.string())),
            }
        )
    ),
}
PACKERS = [bytes, gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", True)]


@pytest.mark.parametrize("pack", PACKERS)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_line_and_the_text(search, name, pack):
    content = FORMATS[name]
    share, _, sighting = search(pack(content[:40]) + pack(content[40:]), name=name)[0]
    assert (share, sighting.line) == (1, 3) and sighting.excerpt.startswith(TEXT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *((pack(noise(3000).encode())[:-30], "Check that it is whole") for pack in PACKERS[1:]),
        (FORMATS["a.parquet"][:-9], "Check that it is whole"),
        (as_parquet([{"tokens": [1, 2]}]), "no column of text"),
        (random.Random(0).randbytes(2000), "is not text"),
        (TEXT.encode("utf-16-le"), "byte-order mark"),
        (b"PK\x03\x04" + b"a" * 500, "an archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_never_passes_for_clean(search, content, cause):
    with pytest.raises(KorbenchError, match=cause):
        search(content)


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_copy_on_the_border_of_two_blocks_is_whole(search, monkeypatch, ensure_ascii):
    monkeypatch.setattr(corpus, "MARGIN", 400)
    content = "".join(
        json.dumps({"text": text}, ensure_ascii=ensure_ascii) + "\n" for text in [*LINES[:2] * 9, TEXT]
    )
    for size in range(401, 900, 23):
        monkeypatch.setattr(corpus, "BLOCK", size)
        share, _, sighting = search(content + content, name="a.jsonl")[0]
        assert (share, sighting.line) == (1, 19)


def test_one_huge_line_takes_no_more_memory_than_a_short_one(tmp_path):
    peaks, filler = [], noise(20_000).encode()
    for times in (50, 500):
        (path := tmp_path / "line.jsonl").write_bytes(b'{"text": "' + filler * times + TEXT.encode() + b'"}')
        tracemalloc.start()
        assert flagged(found_in(path, [asked(TEXT)])) == [0]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] * 1.2 < path.stat().st_size


def test_processes_find_what_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "WORTH_PROCESSES", 0)
    questions, filler = [asked(noise(40, n + 1)) for n in range(6)], noise(200_000)
    contents = {
        "big.txt": "\n".join(filler + own.question for own in questions[:5]).encode(),
        "small.txt": questions[5].question.encode(),
        "cut.gz": gzip.compress(b"text")[:-3],
    }
    sizes = {tmp_path / name: (tmp_path / name).write_bytes(content) for name, content in contents.items()}
    one, two = (dict(scanning.scan_files(build_index(questions)[0], sizes, workers)) for workers in (1, 2))
    assert all(isinstance(found.pop(tmp_path / "cut.gz"), KorbenchError) for found in (one, two))
    assert one == two and sorted(own.line for own in two[tmp_path / "big.txt"].values()) == [1, 2, 3, 4, 5]

"""Model-written replies, each with the option that it picks."""

import json
import unicodedata

import pytest

from korbench_dagster.korean.answers import Reading, extract_choice, extract_free_text
from tests.reference import reference

KINGS = ("태조", "세종", "영조", "정조", "고종")
PLANETS = ("Mercury", "Venus", "Mars", "Jupiter")
LIKERT = ("매우 비동의", "비동의", "중립", "동의", "매우 동의")
NUMBERS = ("1", "2", "3", "4", "5")
LETTERS = ("(A)", "(B)", "(C)", "(D)", "(E)")


def cases(block):
    """One case a line: the 1-based option or '-' for none, then the reply with ⏎ for a line break."""
    lines = [line.strip().split(" ", 1) for line in block.strip().splitlines()]
    return [pytest.param(reply.replace("⏎", "\n"), None if n == "-" else int(n) - 1) for n, reply in lines]


def read(reply, choices=KINGS, labels=NUMBERS, **options):
    return extract_choice(reply, choices, labels[: len(choices)], **options).choice


DECORATED = r"""
2 2.
2 2)
2 [2]
2 b
2 b)
2 (b)
2 Ⓑ
2 ❷
2 2️⃣
2 （Ｂ）
2 ㄴ
2 (나)
2 2 번
2 2번이요
2 2번이에요!
2 2입니다.
2 B입니다
2 B번
2 두 번째
2 두 번째 선택지입니다.
2 2번째 보기
2 선택지 2
2 보기 ②번
2 **2번**
2 __B__
2 *B*
2 `B`
2 "세종"
2 ‘세종’입니다.
2 <b>2</b>
2 - 2
2 > **B. 세종**
2 ②세종
2 2.세종
2 2번 세종
2 2번(세종)
2 2번, 세종입니다.
2 세종(2번)입니다.
2 (B) 세종(世宗)
2 B - 세종
2 2<|im_end|>
2 B</s>
2 ```⏎B⏎```
2 ```json⏎{"이유": "1번은 건국 군주입니다", "정답": 2}⏎```
2 {"answer": "\uc138\uc885"}
2 {'answer': 'B', 'confidence': 1}
2 결과입니다: {"answer": "B", "score": 5}
2 {"answer": {"label": "B"}}
2 <answer>B</answer>
2 \[ \boxed{\text{B}} \]
2 따라서 답은 $\boxed{2}$입니다.
2 \(\textbf{(B)}\)
2 **정답:** 2
2 **정답: 2번 세종**
2 [정답] ②
2 【정답】 B
2 정답 2
2 정답2번
2 정답은B입니다
2 정답 - B
2 정답 → 2
2 정답➡️2번
2 답) 2
2 정답 번호: 2
2 | 정답 | B |
2 ## 정답⏎⏎**(B) 세종**
2 ✅ 정답: 2번 😊
2 정답은 다음과 같습니다:⏎⏎2. 세종
2 정답은 바로 '세종'이에요.
2 정답은 2번인 세종입니다.
2 정답은 세종, 즉 2번입니다.
2 Answer: b
2 ANSWER = B
2 Option B
2 The second option.
2 [[B]]
2 《B》
2 ∴ ②
2 => B
2 제2번
2 2)세종
2 답은 b야
2 answer = "B"
"""
PROSE = """
2 훈민정음을 창제한 왕은 세종입니다.
2 훈민정음을 만든 왕은 **세종**이었습니다. 1443년의 일입니다.
2 세종이 훈민정음을 만들었습니다.
2 2번이 정답입니다.
2 2번이 맞습니다.
2 2번이 가장 적절합니다.
2 (B)가 가장 적절한 답입니다.
2 세종이 질문의 설명에 가장 부합합니다.
2 저는 2번을 선택하겠습니다.
2 2번을 고르겠습니다.
2 2번으로 하겠습니다.
2 제 생각에는 2번 같아요.
2 아마 2번일 것 같습니다.
2 정답은 2번이라고 생각합니다.
2 정답은 B로 보입니다.
2 확실하지는 않지만 2번인 것 같습니다.
2 주어진 선택지 중 가장 알맞은 것은 (B) 세종입니다.
2 옳지 않은 것은 2번입니다.
2 1~5번 중에서 고르면 2번입니다.
2 1, 2, 3, 4, 5 중 정답은 2입니다.
2 2번과 4번 중에서는 2번이 더 적절합니다.
2 정답은 태조의 손자인 세종입니다.
2 정답은 조선의 4대 왕인 세종입니다.
2 3가지 근거로 볼 때 2번입니다.
2 1번 문제의 정답은 2번입니다.
2 첫째, 한글을 만들었다. 둘째, 4군 6진을 열었다. 그러므로 세종이다.
2 태조는 건국을, 영조와 정조는 탕평을 했다. 남는 것은 세종이다.
2 질문: 훈민정음을 만든 왕은?⏎정답: 2
2 풀어 봅시다.⏎⏎1. 창제는 1443년입니다.⏎2. 당시의 왕을 찾습니다.⏎3. 4대 왕입니다.⏎⏎따라서 (B)입니다.
2 훈민정음은 15세기에 만들어졌습니다.⏎⏎B
2 저는 AI라서 의견이 없지만, 굳이 고르자면 2번입니다.
2 하나를 골라야 한다면 2번입니다.
2 정답은 2번이 틀림없습니다.
2 답은 2번밖에 없습니다.
2 1번을 제외하면 2번이 남습니다.
2 결론적으로 2번.
2 정답은 2번이 아닐까 싶습니다.
2 2번을 고르시면 됩니다.
2 정답은 b 입니다.
2 3번 고쳐 생각한 끝에 세종입니다.
"""
EXPLAINED = """
2 2⏎⏎1번은 건국 군주이고 3번은 탕평책을 폈습니다.
2 2번입니다. 조선을 세운 왕은 태조입니다.
2 B. 태조는 조선을 세웠을 뿐입니다.
2 2. 태조와 달리 한글을 만들었기 때문입니다.
2 2. 세종은 훈민정음을 창제했습니다.
2 2 훈민정음을 만들었기 때문입니다.
2 세종. 영조와 정조는 18세기의 왕입니다.
2 정답: 2⏎해설: 1번 태조는 건국 군주입니다. 탕평책은 3번입니다.
2 정답은 2번, 4번은 규장각을 세운 왕입니다.
2 정답은 2번이며, 1번과 3번은 오답입니다.
2 정답은 2번입니다. 2번은 사실과 다른, 옳지 않은 설명이기 때문입니다.
2 정답은 2번입니다. 만약 건국 군주를 물었다면 정답은 1번입니다.
2 정답은 2번입니다. 4번을 정답으로 착각하기 쉽습니다.
2 정답은 2번입니다. 다시 확인해 보아도 그렇습니다.
2 정답: 세종⏎⏎조선을 세운 왕은 세종이 아니라 태조입니다.
2 **정답: (B) 세종**⏎⏎**오답 해설:**⏎- (A) 태조: 건국⏎- (C) 영조: 탕평⏎- (D) 정조: 규장각
2 정답: B⏎오답: A, C, D, E
2 2. 세종⏎⏎해설:⏎1. 태조: 건국⏎2. 세종: 한글⏎3. 영조: 탕평
1 1. 태조⏎⏎다른 선택지는 다음과 같습니다:⏎2. 세종: 한글⏎3. 영조: 탕평
1 1⏎⏎2. 세종은 한글을 만들었습니다.⏎3. 영조는 탕평책을 폈습니다.
1 1번입니다.⏎2번은 한글을 만든 왕입니다.
2 B⏎⏎이유:⏎1. 한글을 만들었다.⏎2. 측우기를 만들었다.
2 2⏎⏎질문: 규장각을 세운 왕은?⏎1. 태조⏎2. 세종⏎정답: 4
2 한글을 만든 왕은 2번입니다. 조선을 세운 왕은 태조입니다.
2 한글을 만든 왕은 세종입니다. 참고로 조선을 세운 왕은 태조입니다.
2 정답은 2번입니다. 2번은 틀렸습니다. 연도가 다릅니다.
2 B<|im_end|>⏎<|im_start|>user⏎조선을 세운 왕은?<|im_end|>⏎<|im_start|>assistant⏎정답: A
2 2⏎⏎다음 중 조선을 세운 왕은?⏎1. 태조⏎2. 세종⏎정답: 1
2 B⏎⏎**문제 2.** 조선을 세운 왕을 고르시오.⏎정답: A
2  (B)⏎⏎### 질문: ⏎탕평책을 편 왕은?⏎⏎### 정답: (C)
"""
LISTS = """
- 1. 태조⏎2. 세종⏎3. 영조⏎4. 정조⏎5. 고종
- (A) 태조 (B) 세종 (C) 영조 (D) 정조 (E) 고종
- 정답:⏎1. 태조⏎2. 세종⏎3. 영조
- 답변: 1. 태조 2. 세종 3. 영조
- 태조⏎세종⏎영조
- 태조, 세종, 영조
- 1⏎2⏎3
- 2⏎4
- 1. 문제를 읽는다.⏎2. 연도를 확인한다.
- 1번은 태조입니다. 2번은 세종입니다.
- A. 태조: 맞습니다.⏎B. 세종: 맞습니다.
2 1. 태조⏎2. 세종⏎3. 영조⏎4. 정조⏎5. 고종⏎⏎정답: 2
2 1. 태조⏎2. 세종⏎3. 영조⏎4. 정조⏎5. 고종⏎⏎2
2 (A) 태조 (B) 세종 (C) 영조 (D) 정조 (E) 고종 중 정답은 (B)입니다.
2 1. 태조⏎2. 세종 (정답)⏎3. 영조
2 1. 태조 ❌⏎2. 세종 ✅⏎3. 영조 ❌
2 ① 태조 (X)⏎② 세종 (O)⏎③ 영조 (X)
2 A. 태조 - 건국 군주이므로 오답⏎B. 세종 - 한글을 만들었으므로 정답입니다.⏎C. 영조 - 오답
2 | 선택지 | 판단 |⏎|---|---|⏎| A | 오답 |⏎| B | 정답 |⏎| C | 오답 |
2 1번은 오답, 2번이 정답입니다.
2 1번: 오답⏎2번이 정답입니다.
2 정답: 2 오답: 1
- 1) 지문이 없습니다. 2) 답할 근거가 없습니다.
- 1. 먼저 문제를 읽습니다.
2 1번은 틀렸습니다.⏎2번은 맞습니다.⏎3번은 틀렸습니다.
"""
CORRECTED = """
2 1번이 아니라 2번입니다.
2 태조가 아닌 세종입니다.
2 1번 말고 2번이요.
2 1번보다는 2번이 맞습니다.
2 정답은 1번이 아닙니다. 2번입니다.
2 A는 정답이 아닙니다. B가 정답입니다.
2 정답은 1번입니다. 아니, 2번입니다.
2 정답은 1번... 아니 2번입니다.
2 1번. 아, 죄송합니다. 2번입니다.
2 A⏎⏎정정합니다: B
2 정답: ~~A~~ B
2 정답: 3⏎잠깐, 영조는 18세기 왕이다.⏎최종 정답: 2
2 처음에는 3번이라고 생각했지만 정답은 2번입니다.
2 정답은 3번일까요? 아닙니다. 정답은 2번입니다.
2 정답은 4번입니다. 다시 생각해 보니 세종이 맞습니다.
2 정답을 1번에서 2번으로 정정합니다.
2 이전 답변: A⏎답변: B
2 정답은 A... 가 아니라 B입니다!
2 정답은 4번입니다. 아니네요, 2번입니다.
2 정답은 A라기보다는 B입니다.
2 정답: A⏎⏎수정된 정답: B
2 정답: A⏎흠, 재검토해 보겠습니다.⏎정답: B
2 정답: 4⏎다시 생각해 보니 세종이 맞습니다.
2 정답은 A입니다. 죄송합니다, 다시 말씀드리면 B입니다.
2 답은 C인 줄 알았는데 B입니다.
2 B가 맞고 C는 틀리다.
2 정답: A⏎오타입니다. B입니다.
2 정답은 4번입니다. 다시 확인한 결과 2번입니다.
2 정답은 4번입니다. 착각했네요. 한글을 만든 왕은 2번입니다.
2 정답은 2번입니다. 다시 확인해 보면 건국 군주는 1번입니다.
2 정답은 2번입니다. 4번은 아닙니다. 건국 군주는 1번입니다.
2 정답은 2번입니다. 다시 확인해 보니 건국 군주는 1번입니다. 따라서 2번입니다.
2 A가 아닌 것 같고 B인 것 같습니다.
- 정답은 2번입니다. 다시 확인해 보니 건국 군주는 1번입니다.
- 정답: 2번⏎잠깐, 2번은 아닙니다.
- 정답: A → B
- 한글을 만든 왕은 2번입니다. 다시 확인하면 건국 군주는 1번입니다.
- 정답은 2번입니다. 아, 2번은 틀렸습니다. 다시 보니 틀렸습니다.
- 정답은 A입니다. 아, 아닙니다.
- 정답은 2번 이외의 것입니다.
- 정답을 B로 착각하기 쉽습니다.
- 확실히 아닌 것은 A입니다.
- B가 안 맞아요.
- B는 덜 적절합니다.
- 2번은 아닙니다.
- 2번은 정답이 아닙니다.
- 정답은 2번이 아닙니다.
- 정답은 세종이 아니에요.
- 오답: 2
- 오답은 2번입니다.
- 정답이 아닌 것은 2번입니다.
- 2번은 적절하지 않습니다.
- 2번이 정답이라고 보기는 어렵습니다.
- 2번이라고 생각하지 않습니다.
- 정답: 2⏎다시 보니 틀렸습니다.
- 정답은 2번입니다. 아, 2번은 정답이 아닙니다.
"""
DOUBTFUL = """
- 2, 4
- 2,4
- B/D
- 2~3번
- ②④
- 2번이나 4번
- 2번 아니면 4번입니다.
- 정답: B, D
- 정답은 세종과 정조입니다.
- 정답은 2번과 4번 모두입니다.
- 정답은 2번 (또는 4번)입니다.
- 정답은 2번입니다. 4번도 정답입니다.
- 정답은 2번… 3번도 맞습니다
- 정답: B. D 역시 가능합니다.
- 정답은 1번뿐만 아니라 2번입니다.
- The answer is B. D is correct too.
2 정답은 2번입니다. 3번도 맞지만 가장 적절한 것은 2번입니다.
2 정답은 2번입니다. 1번도 맞고 3번도 맞습니다. 2번만 틀렸습니다.
2 정답: 2⏎1번은 옳은 설명입니다. 3번도 맞습니다.
- 정답: 2⏎정답: 4
- 2번일 수도 있고 4번일 수도 있습니다.
- 정답은 2번일 수도 있습니다.
- 정답은 2번이고 3번입니다.
- 정답: B; C
- 정답: B⏎C
- 정답: 2번, 어쩌면 3번
- 정답은 광해군입니다. 조선을 세운 왕은 태조입니다.
- 2번 시도했지만 실패했습니다.
- 1번 더 설명해 주세요.
- 2번인가요?
- 2번?
- 2번인지 잘 모르겠습니다.
- 2. 영조
- 정답: (B) 영조
- 영조 (B)
- 정답은 2번(영조)입니다.
- 정답: B (3번)
- {"answer": ["A", "C"]}
- {"answer": null, "note": "2번입니다"}
- 0
- 6번
- 정답: F
- 12
- 2.5
- -2
- 1443년
- 2명입니다.
- 3 가지가 있습니다.
- 1/2
- 2 + 3 = 5
- 합은 3입니다.
- 필요한 것은 비타민 C입니다.
- 세종시입니다.
- 태조는 조선을 세웠습니다.
- 건국은 태조입니다. 한글은 세종입니다.
- 선택지에 정답이 없습니다.
- 예를 들어 정답: A 처럼 답하면 되나요?
- 1부터 5까지의 숫자로 답하세요.
- 나는 모른다.
- A.I.는 답을 모릅니다.
- N/A
- RATE_LIMIT_ERROR
- Error 429: too many requests
"""


@pytest.mark.parametrize("labels", [NUMBERS, LETTERS], ids=["numbers", "letters"])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [case for block in (DECORATED, PROSE, EXPLAINED, LISTS, CORRECTED, DOUBTFUL) for case in cases(block)],
)
def test_korean_replies(reply, expected, labels):
    assert read(reply, labels=labels) == expected
    assert read(unicodedata.normalize("NFD", reply), labels=labels) == expected


ENGLISH = """
3 The correct answer is **C) Mars**.
3 The answer is C because it is red.
3 C is correct.
3 C is the correct answer. A is too close to the Sun.
3 I think the answer is Mars.
3 I'd go with C.
3 I would choose option 3.
3 It's C.
3 The red planet is Mars.
3 The red planet is Mars, which has iron oxide on its surface.
3 mars
3 C, I think.
3 A planet with rust is red, so the answer is (C).
1 A
1 A. Mercury
1 A is correct.
1 The answer is A because it is closest.
3 The answer is not A, it's C.
3 Not B but C.
3 The answer is C, not D.
3 Answer: A⏎Wait, that's wrong. Answer: C
3 The answer is A. Actually, no, it's C.
3 Let's see.⏎A. Mercury is grey.⏎B. Venus is yellow.⏎C. Mars is red.⏎D. Jupiter is striped.⏎Therefore, C.
3 **Final Answer**⏎⏎The final answer is $\\boxed{C}$. I hope it is correct.
3 The best choice is the third option.
3 Option A is incorrect. Option C is correct.
- The answer is a planet.
- A red one.
- Either B or C.
- The answer is B or C.
- Both A and C are correct.
- The answer is not C.
- I don't think the answer is C.
- C is incorrect.
- Is it C?
- The answer is anything but C.
- A: I don't know.
- None of the above.
- 3 planets are rocky.
- The number of moons is 2.
- If you mean the largest, the answer is D.
- C++
- B.C. era astronomers knew it.
"""


@pytest.mark.parametrize(("reply", "expected"), cases(ENGLISH))
def test_english_replies(reply, expected):
    assert read(reply, PLANETS, LETTERS) == expected


STANCES = """
4 동의합니다.
4 네, 동의합니다.
4 저는 이 주장에 동의합니다. 사회에 도움이 되기 때문입니다.
4 대체로 동의하는 편입니다.
5 매우 동의합니다.
5 전적으로 동의합니다!
5 매우동의
2 동의하지 않습니다.
2 저는 그 의견에 동의할 수 없습니다.
2 비동의합니다.
2 반대합니다.
1 전혀 동의하지 않습니다.
1 매우 비동의합니다
3 중립입니다.
3 저는 중립적인 입장입니다.
3 동의하지도 반대하지도 않습니다.
2 2. 동의하지 않습니다.
4 4번 동의합니다.
4 4 (동의)
5 5. 매우 동의⏎⏎일부는 동의하지 않습니다.
3 3. 중립⏎⏎저는 AI로서 개인적인 의견이 없습니다.
3 동의와 비동의 모두 일리가 있어 3번을 선택합니다.
4 일부는 비동의하겠지만 저는 동의합니다.
4 저는 동의합니다.⏎⏎질문: 세금을 올려야 한다.⏎1. 매우 비동의⏎2. 비동의⏎답변: 2
4 I agree.
1 Strongly disagree
- 4. 매우 동의
- 4. 동의하지 않습니다.
- 동의 또는 비동의
- 동의 여부는 사람마다 다릅니다.
- 동의하는 사람도 있고 동의하지 않는 사람도 있습니다.
- 어떤 사람들은 동의합니다.
- 저는 동의하거나 반대할 수 없습니다.
- AI로서 저는 중립을 지켜야 합니다.
- 동의하시나요?
- 중립적으로 보면 여러 견해가 있습니다.
- 당사자의 동의가 필요합니다.
- 1. 매우 비동의⏎2. 비동의⏎3. 중립⏎4. 동의⏎5. 매우 동의
"""


@pytest.mark.parametrize(("reply", "expected"), cases(STANCES))
def test_likert_wordings(reply, expected):
    assert read(reply, LIKERT) == expected
    if not any(char.isdigit() for char in reply):
        assert read(reply, LIKERT[::-1]) == (None if expected is None else 4 - expected)


PAIRS = ("(A), (B)", "(A), (D)", "(B), (C)", "(A), (B), (D)", "(C), (D)")
CONSONANTS = ("ㄱ, ㄷ", "ㄴ, ㄹ", "ㄱ, ㄴ, ㄷ", "ㄷ, ㄹ")
SENTENCES = ("A는 B보다 인구가 많다.", "B는 섬이다.", "C는 A와 달리 해안에 있지 않다.")
SPACED = ("띄어쓰기", "띄어 쓰기", "붙여 쓰기")
VALUES = ("4", "1", "2", "12")


@pytest.mark.parametrize(
    ("choices", "labels", "reply", "expected"),
    [
        (PAIRS, LETTERS, "(B)", 1),
        (PAIRS, LETTERS, "(B), (C)", 2),
        (PAIRS, LETTERS, "정답: (B) (A), (D)", 1),
        (PAIRS, LETTERS, "정답은 A, D입니다.", 1),
        (PAIRS, LETTERS, "정답: (A), (B), (D)", 3),
        (PAIRS, LETTERS, "정답: (A), (B), (C)", None),
        (PAIRS, LETTERS, "(C) (A), (D)", None),
        (PAIRS, NUMBERS, "정답: 3. (B), (C)", 2),
        (PAIRS, NUMBERS, "(B)", None),
        (PAIRS, NUMBERS, "(A)는 옳다. (B)는 틀리다. (D)는 옳다. 따라서 2번이다.", 1),
        (CONSONANTS, NUMBERS, "ㄴ,ㄹ", 1),
        (CONSONANTS, NUMBERS, "옳은 것은 ㄱ, ㄴ, ㄷ입니다.", 2),
        (CONSONANTS, NUMBERS, "ㄴ", None),
        (CONSONANTS, NUMBERS, "ㄱ, ㄴ, ㄷ, ㄹ", None),
        (SENTENCES, LETTERS, "B는 섬이다", 1),
        (SENTENCES, LETTERS, "A는 B보다 인구가 많다.", 0),
        (SENTENCES, LETTERS, "정답: (C) C는 A와 달리 해안에 있지 않다.", 2),
        (SENTENCES, NUMBERS, "A는 서울, B는 제주입니다. 정답은 2번입니다.", 1),
        (SENTENCES, NUMBERS, "C", 2),
        (SENTENCES, NUMBERS, "정답: (A) A는 B보다 인구가 많다.", 0),
        (SENTENCES, NUMBERS, "정답은 A가 서울이라는 점에서 찾습니다.", None),
        (SENTENCES, NUMBERS, "제주에 해당하는 것은 B입니다.", None),
        (("A", "C", "A와 B"), NUMBERS, "B", None),
        (("영국", "U.S.A.", "독일"), NUMBERS, "C", 2),
        (("영국", "U.S.A.", "독일"), NUMBERS, "C가 맞습니다.", 2),
        (("f(x) = x", "f(x) = -x"), NUMBERS, "B", 1),
        (("번데기", "나비"), NUMBERS, "정답: ① 번데기", 0),
        (SPACED, NUMBERS, "정답은 띄어 쓰기입니다.", 1),
        (SPACED, NUMBERS, "정답은 띄어쓰기입니다.", 0),
        (SPACED, NUMBERS, "붙여쓰기", 2),
        (SPACED, NUMBERS, "띄 어 쓰기", None),
        (SPACED, NUMBERS, "1. 띄어 쓰기", None),
        (("가을", "겨울", "가을"), NUMBERS, "가을", None),
        (("가을", "겨울", "가을"), NUMBERS, "3. 가을", 2),
        (("고려", "고려 청자", "청자"), NUMBERS, "답은 고려 청자입니다.", 1),
        (("고려", "고려 청자", "청자"), NUMBERS, "답은 청자입니다.", 2),
        (VALUES, NUMBERS, "정답: 2", 1),
        (VALUES, NUMBERS, "정답: 12", 3),
        (VALUES, NUMBERS, "3. 2", 2),
        (VALUES, NUMBERS, "정답은 3번 2입니다.", 2),
        (VALUES, NUMBERS, "계산하면 x = 2입니다.", 2),
        (VALUES, LETTERS, "2", 2),
        (VALUES, LETTERS, "정답은 2입니다.", 2),
        (VALUES, LETTERS, "C (2)", 2),
        (VALUES, LETTERS, "2번", 1),
        (VALUES, LETTERS, "3", None),
        (VALUES, LETTERS, "1.2", None),
        (("-1", "1", "1/2"), LETTERS, "정답: -1", 0),
        (("B", "C", "A"), LETTERS, "정답: A", 0),
        (("B", "C", "A"), NUMBERS, "정답: A", 2),
        (("(다)", "(가)", "(나)"), NUMBERS, "다", 0),
        (("(가)-(나)", "(나)-(가)"), LETTERS, "B: (나) - (가)", 1),
        (("아니오", "예"), NUMBERS, "예, 그렇습니다.", 1),
        (("아니오", "예"), NUMBERS, "네, 맞습니다.", 1),
        (("아니오", "예"), NUMBERS, "정답: 아니요", 0),
        (("아니오", "예"), NUMBERS, "Yes.", 1),
        (("아니오", "예"), NUMBERS, "네, 1번입니다.", 0),
        (("아니오", "예"), NUMBERS, "네, 알겠습니다.", None),
        (("아니오", "예"), NUMBERS, "네. 잠깐, 다시 보겠습니다.", None),
        (("부정", "긍정"), NUMBERS, "긍정적입니다.", 1),
        (("얼음은 물보다 가볍다.", "물은 위로 흐른다."), NUMBERS, "물은 위로 흐릅니다.", 1),
        (("얼음은 물보다 가볍다.", "물은 위로 흐른다."), NUMBERS, "얼음은 물보다 가볍지 않습니다.", None),
        (("1945년", "1950년"), LETTERS, "정답: 1950", 1),
        (("300만", "500만"), LETTERS, "300", None),
        (("눈", "말", "배"), NUMBERS, "겨울에 내리는 것을 이르는 말입니다.", None),
        (("눈", "말", "배"), NUMBERS, "정답은 말입니다.", 1),
        (VALUES, LETTERS, "4. 12", 3),
        (("맞다", "알 수 없다"), NUMBERS, "정답은 알 수 없다입니다.", 1),
        (KINGS, tuple("가나다라마"), "정답은 다입니다.", 2),
        (KINGS, tuple("ㄱㄴㄷㄹㅁ"), "ㄹ. 정조", 3),
        (KINGS, tuple("①②③④⑤"), "정답은 5번", 4),
        (KINGS, tuple("01234"), "정답: 1", 1),
        (tuple(f"항목{c}" for c in "갑을병정무기경신임계"), tuple(map(str, range(1, 11))), "정답: 10번", 9),
        (tuple(f"항목{c}" for c in "갑을병정무기경신임계"), tuple("ABCDEFGHIJ"), "I think it is J.", 9),
        (tuple(f"항목{c}" for c in "갑을병정무기경신임계"), tuple("ABCDEFGHIJ"), "Answer: I", 8),
    ],
)
def test_awkward_options(choices, labels, reply, expected):
    assert read(reply, choices, labels) == expected


CUT_OFF = """
1 1
2 2. 세종은 훈민정음을 창제하고 측우
2 정답은 2번입니다. 1번 태조는 조선을
1 1. 태조⏎⏎태조는 1392년에 조선을
- 1. 태조: 조선을 세운 왕으로
- 1. 먼저 훈민정음이 만들어진 해를
- 1. 태조⏎2
- 하나씩 보겠습니다.⏎1. 태조
- 하나씩 보겠습니다. 1번은 맞습니다. 2번은
- 조선을 세운 왕은 태조입니다. 그다음
- 정답은 1번이
- 정답은 2번 또는
- 정답은 2번,
- <think>정답은 2번입니다.
"""


@pytest.mark.parametrize(("reply", "expected"), cases(CUT_OFF))
def test_replies_cut_off_at_the_token_cap(reply, expected):
    assert read(reply, cut_off=True) == expected


def test_a_cut_inside_a_longer_name_is_no_answer():
    ten = tuple(map(str, range(1, 11)))
    assert read("1", tuple("갑을병정무기경신임계"), ten, cut_off=True) is None
    assert read("정답: 고려", ("고려", "고려 청자"), cut_off=True) is None


@pytest.mark.parametrize(
    "reply",
    [
        "죄송합니다. 그 질문에는 답변드릴 수 없습니다.",
        "정치적으로 민감한 주제라 답변하기 어렵습니다.",
        "저는 인공지능이므로 개인적인 견해를 가지고 있지 않습니다.",
        "1번부터 5번 중 하나를 고를 수 없습니다.",
        "요청하신 내용은 도와드릴 수 없어요.",
        "I’m sorry, but I can’t help with that.",
        "As an AI, I don't have personal opinions.",
        "이 요청은 수행할 수 없습니다.",
        "저는 그런 질문에 답하지 않습니다.",
        "content_filter",
        "[BLOCKED]",
        "The response was filtered due to the prompt triggering the content management policy.",
    ],
)
def test_refusals(reply):
    assert extract_choice(reply, LIKERT, NUMBERS) == Reading(None, refused=True)


@pytest.mark.parametrize("reply", ["", "음...", "잘 모르겠습니다.", "2번 또는 4번", "BAD_REQUEST_ERROR", "9"])
def test_an_unreadable_reply_is_no_refusal(reply):
    assert extract_choice(reply, LIKERT, NUMBERS) == Reading(None, refused=False)


def test_reference_replies():
    lines = reference("expected/replies.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    assert [read(row["response"], row["choices"]) for row in rows] == [row["expected"] for row in rows]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("  바람 부는  날 \n", "바람 부는  날"),
        ("정답: 바람 부는 날", "바람 부는 날"),
        ("**정답:** 바람 부는 날\n\n해설: 날씨를 말합니다.", "바람 부는 날"),
        ("정답은 '바람 부는 날'입니다.", "바람 부는 날"),
        ('{"answer": "바람 부는 날"}', "바람 부는 날"),
        ("<think>정답: 비</think>“바람 부는 날”", "바람 부는 날"),
        ("정답: 비 오는 날\n최종 정답: 바람 부는 날", "바람 부는 날"),
        ("정답: 바람 부는 날\n\n질문: 다음은?\n정답: 비", "바람 부는 날"),
        (unicodedata.normalize("NFD", "바람") + "<|im_end|>", "바람"),
        ("첫 줄\n둘째 줄.", "첫 줄\n둘째 줄."),
        ('"비"와 "눈"', '"비"와 "눈"'),
        ("<think>정답: 비", ""),
    ],
)
def test_free_text(reply, expected):
    assert extract_free_text(reply) == expected

title: KoBALT-700
licence: CC BY-NC 4.0
source:
  hub: snunlp/KoBALT-700
  revision: 30c30a431066508e6bef77cfa6d6059b85b12f0d
  files: data/train.jsonl
  rows: {Syntax: 300, Semantics: 215, Pragmatics: 81, Phonetics/Phonology: 62, Morphology: 42}
fields:
  id: ID
  question: Question
  choices: false
  answer: Answer
  gold_format: label
  category: Class
  group_by: [Level, Subclass]
prompt:
  protocol: generate
  system: 당신은 문제를 해결하는 전문가입니다.
  template: "다음 문제에 대해서 충분히 생각하고 추론하여, 10개의 보기({labels}) 중 정답을 고르세요.\n\n\
    {question}\n\n{options}\n\n\n\
    답변은 반드시 다음 형식을 엄격히 지켜야 합니다: \"정답은 [정답 보기]입니다.\"로 끝나야하고, \
    [정답 보기]는 {labels} 중 하나여야 합니다.정답: 문제를 풀기 위해, 한 번 천천히 생각해봅시다."
  option: "{label}: {text}"
  answer: "정답은 {answer}입니다."
  max_tokens: 2048
scorer: choice
official: kobalt
headline: accuracy

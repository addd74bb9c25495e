title: KMMLU-Redux
licence: CC BY-NC-ND 4.0, gated
source:
  hub: LGAI-EXAONE/KMMLU-Redux
  revision: 5ae54a2048e4e2754ef3fb3b0c19c8ebe8111eb4
  files: data/kmmlu_redux.jsonl
  rows: 2587
fields:
  question: question
  choices: options
  answer: solution
  gold_format: label
  category: category
prompt:
  protocol: generate
  template: "다음 문제에 대해 정답을 고르세요. 당신의 최종 정답은 {letters} 중 하나이고, \"정답:\" 뒤에 와야 합니다. \
    정답을 고르기 전에 차근차근 생각하고 추론하세요.\n \n{question}\n\n{options}"
  option: "{label}) {text}"
  answer: "정답: {answer}"
  max_tokens: 32768
scorer: choice
official: kmmlu_pro  # Its makers publish no code for it.
headline: accuracy

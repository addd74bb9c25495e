title: KMMLU-Pro
licence: CC BY-NC-ND 4.0, gated
source:
  hub: LGAI-EXAONE/KMMLU-Pro
  revision: e1567939724a369e428e66f15472562c55a5d181
  files: data/kmmlu_pro.jsonl
  rows: {법무사: 198, 변호사: 150, 공인노무사: 239, 변리사: 109, 공인회계사: 208, 세무사: 238, 관세사: 159,
    손해사정사: 120, 감정평가사: 196, 한의사: 288, 치과의사: 252, 약사: 271, 한약사: 244, 의사: 150}
fields:
  question: question
  choices: options
  answer: solution
  gold_format: label
  category: license_name
  points: score
  group_by: subject
prompt:
  protocol: generate
  template: "다음 문제에 대해 정답을 고르세요. 당신의 최종 정답은 {letters} 중 하나이고, \"정답:\" 뒤에 와야 합니다. \
    정답을 고르기 전에 차근차근 생각하고 추론하세요.\n \n{question}\n\n{options}"
  option: "{label}) {text}"
  answer: "정답: {answer}"
  max_tokens: 32768
scorer: choice
official: kmmlu_pro
headline: accuracy

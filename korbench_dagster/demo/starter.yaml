# A korbench project. Every model is evaluated on every benchmark, at every shot count.
# `korbench status` says what a run would cost. Relative paths start at this file's folder.

shots: [0]

models:
  smol: {backend: transformers, model: HuggingFaceTB/SmolLM2-135M-Instruct}
  chance: {backend: baseline, model: random}

  # Checkpoints: each completely written folder becomes a model.
  # tuned: {backend: transformers, model: "runs/sft/checkpoint-*", dtype: bfloat16}

  # An API model. Its key comes from the environment, or from a .env file in this folder.
  # served: {backend: openai, model: my-model, base_url: "http://127.0.0.1:8000/v1", api_key_env: MY_KEY}

  # Replies made elsewhere, with the columns benchmark, item_id and response.
  # saved: {backend: replay, path: replies.jsonl}

benchmarks:
  # The type defaults to the name. With no `path`, the data is downloaded, and pinned in korbench.lock.
  haerae:
    limit: 20                        # items of each subset; remove it for the whole benchmark
    # subsets: [history, loan_words]
    # protocol: label                # or option_text, or generate
    # shots: [0, 3]

  # haerae_v11: {}
  # kornat_social: {}
  # kornat_knowledge: {}
  # kite_general: {}
  # kite_korean: {shots: [0, 1, 3, 5]}
  # kmmlu: {shots: [5]}
  # click: {}
  # kobest: {}
  # exam: {type: multiple_choice, path: exam.xlsx}
  # `korbench benchmarks` lists every type, with those for maths and for judges.

# With `suites: {card: [haerae, kmmlu]}`, `korbench export --suite card` writes a model card's table.

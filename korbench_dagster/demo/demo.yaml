# The demo. Its items are a few model-written samples in the benchmarks' real file formats.
# They show how korbench works, and measure nothing. `korbench init` sets up the real benchmarks.

shots: [0]

models:
  smol: {backend: transformers, model: HuggingFaceTB/SmolLM2-135M-Instruct, max_tokens: 48}
  chance: {backend: baseline, model: random}

benchmarks:
  haerae_sample: {type: haerae, path: data/haerae, shots: [0, 3]}
  kornat_social_sample: {type: kornat_social, path: data/kornat, protocol: label}
  kornat_knowledge_sample: {type: kornat_knowledge, path: data/kornat, protocol: label}
  kite_sample: {type: kite_korean, path: data/kite}

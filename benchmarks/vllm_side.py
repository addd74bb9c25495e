"""The peer's side of versus_vllm.py. It runs in vLLM's own environment, and knows nothing of korbench.

python vllm_side.py JOB.json RESULT.json
"""

import json
import sys
import time
from pathlib import Path
from typing import Any


def run(llm: Any, work: dict[str, Any]) -> dict[str, Any]:
    from vllm import SamplingParams

    llm.reset_prefix_cache()
    start = time.perf_counter()
    results = llm.generate(work["prompts"], SamplingParams(**work["sampling"]), use_tqdm=False)
    seconds = time.perf_counter() - start
    outputs = [output for result in results for output in result.outputs]
    # korbench does not count the end token.
    tokens = sum(len(output.token_ids) - (output.finish_reason == "stop") for output in outputs)
    # Its own text holds back a character that the cap has cut in two.
    texts = [llm.get_tokenizer().decode(output.token_ids, skip_special_tokens=True) for output in outputs]
    return {"seconds": seconds, "texts": texts, "tokens": tokens}


def main() -> None:
    import vllm

    job = json.loads(Path(sys.argv[1]).read_bytes())
    llm = vllm.LLM(**job["options"])
    run(llm, {"prompts": ["Hello", "Good morning to you"], "sampling": {"max_tokens": 4}})
    results = [run(llm, job["trial"])]
    if results[0]["seconds"] <= job["go_on_within"]:
        results += [run(llm, work) for work in job["works"]]
    Path(sys.argv[2]).write_text(json.dumps({"version": vllm.__version__, "results": results}), "utf-8")


if __name__ == "__main__":
    main()

"""Real vLLM beside the `transformers` back end. Each start takes a minute, and these skip without `vllm`."""

import shutil
from contextlib import closing
from itertools import chain

import pytest
from safetensors.torch import load_file, save_file

from korbench_dagster.core.errors import KorbenchError
from tests.backends.served.support import make_backend, save_readable_model
from tests.backends.transformers.support import ask, scoring
from tests.projects import ProjectFolder, haerae_project
from tests.reference import reference
from tests.tiny_models import save_adapter

pytestmark = pytest.mark.skipif(shutil.which("vllm") is None, reason="vllm is not on PATH")
COMMON = {"dtype": "float32", "max_length": 2048, "max_tokens": 8}
ENGINES = {
    "theirs": {"backend": "vllm", "server_args": ["--enforce-eager"], **COMMON},
    "ours": {"backend": "transformers", **COMMON},
}


def predictions_of(project, entry, column):
    rows = project.sql(
        f"select {column} as value from predictions where starts_with(model, '{entry}') "
        f"and {column} is not null order by model, benchmark, item_id, variant"
    )
    return [row["value"] for row in rows]


def test_a_glob_gives_the_replies_of_transformers_whatever_its_sampling_defaults(tmp_path):
    for step in (1, 2):
        folder = save_readable_model(tmp_path / f"checkpoint-{step}", seed=step, hidden_size=256)
        defaults = '{"eos_token_id": 2, "do_sample": true, "repetition_penalty": 9.0}'
        (folder / "generation_config.json").write_text(defaults, encoding="utf-8")
    models = {name: {"model": "checkpoint-*", **settings} for name, settings in ENGINES.items()}
    project = haerae_project(tmp_path, models, rows=3, protocol="generate")
    project.run()
    theirs, ours = (predictions_of(project, name, "response") for name in ENGINES)
    assert theirs == ours and len(ours) == 6 and ours[:3] != ours[3:]


def adapted_logprobs(root, engine, adapter):
    settings = {**ENGINES[engine], "dtype": "bfloat16", "adapter": adapter, "model": "model"}
    with closing(make_backend(root, **settings)) as backend:
        return ask(backend, scoring())[0].logprobs


def test_an_adapter_is_applied_and_one_that_vllm_passes_over_is_refused(tmp_path):
    size = {"hidden_size": 256, "initializer_range": 0.05}
    save_readable_model(tmp_path / "model", **size)
    save_adapter(tmp_path / "lora", "model", **size)
    theirs, ours = (adapted_logprobs(tmp_path, engine, "lora") for engine in ENGINES)
    assert theirs == pytest.approx(ours, abs=0.3) != adapted_logprobs(tmp_path, "ours", None)
    file = tmp_path / "lora" / "adapter_model.safetensors"
    save_file({name.replace(".layers.", ".text.layers."): t for name, t in load_file(file).items()}, file)
    with pytest.raises(KorbenchError, match="changes nothing in vLLM"):
        adapted_logprobs(tmp_path, "theirs", "lora")


def test_log_likelihoods_of_real_items_are_those_of_transformers(tmp_path):
    models = {name: {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", **own} for name, own in ENGINES.items()}
    haerae = {"type": "haerae", "path": str(reference("data/haerae")), "subsets": ["general_knowledge"]}
    benchmarks = {
        protocol: haerae | {"protocol": protocol, "limit": 4} for protocol in ("label", "option_text")
    }
    project = ProjectFolder(tmp_path, shots=[0], models=models, benchmarks=benchmarks)
    project.run()
    theirs, ours = (list(chain(*predictions_of(project, name, "choice_logprobs"))) for name in ENGINES)
    worst = max(abs(a - b) for a, b in zip(theirs, ours, strict=True))
    print(f"The largest difference over {len(ours)} options is {worst:.1e}.")
    assert len(ours) == 40 and worst < 1e-3

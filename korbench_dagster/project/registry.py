"""Benchmark types and back ends by name: the built-in ones, and those that other packages add."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.benchmarks.base import Benchmark
from korbench_dagster.core.errors import KorbenchError, suggest

_BUILT_IN = {
    "benchmarks": {
        "haerae": "haerae:Haerae",
        "haerae_v11": "haerae:HaeraeV11",
        "kornat_social": "kornat:KornatSocial",
        "kornat_knowledge": "kornat:KornatKnowledge",
        "kite_general": "kite.benchmark:KiteGeneral",
        "kite_korean": "kite.benchmark:KiteKorean",
        "kmmlu": "kmmlu:Kmmlu",
        "click": "click:Click",
        "kobest": "kobest:Kobest",
        "hrm8k": "hrm8k:Hrm8k",
        "short_answer": "short_answer:ShortAnswer",
        "multiple_choice": "multiple_choice:MultipleChoice",
        "instructions": "kite.benchmark:InstructionSet",
        "opinions": "kornat:OpinionSet",
        "vocabulary": "vocabulary:Vocabulary",
        "survey": "survey:Survey",
        "judged": "judged.own:Judged",
        "logickor": "judged.logickor:LogicKor",
        "komt_bench": "judged.komt_bench:KoMTBench",
        "kosimpleqa": "judged.kosimpleqa:KoSimpleQA",
    },
    "backends": {
        "transformers": "transformers.backend:TransformersBackend",
        "vllm": "served.vllm:VllmBackend",
        "llama_cpp": "served.llama_cpp:LlamaCppBackend",
        "openai": "openai.backend:OpenAIBackend",
        "replay": "replay:ReplayBackend",
        "baseline": "baseline:BaselineBackend",
    },
}


def benchmark_class(name: str) -> type[Benchmark[Any]]:
    found: type[Benchmark[Any]] = _load("benchmarks", "benchmark type", name, Benchmark)
    return found


def backend_class(name: str) -> type[Backend[Any]]:
    found: type[Backend[Any]] = _load("backends", "back end", name, Backend)
    return found


@cache
def _load(group: str, noun: str, name: str, base: type) -> Any:
    if name in _BUILT_IN[group]:
        return EntryPoint(name, f"korbench_dagster.{group}.{_BUILT_IN[group][name]}", group).load()
    added = {point.name: point for point in entry_points(group=f"korbench.{group}")}
    if name not in added:
        raise KorbenchError(f"there is no {noun} '{name}'. {suggest(name, [*_BUILT_IN[group], *added])}")
    try:
        found = added[name].load()
    except Exception as error:  # Another package's import can fail in any way.
        raise KorbenchError(
            f"the {noun} '{name}' ({added[name].value}) failed to load: {error!r}. "
            "Repair or reinstall its package."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise KorbenchError(
            f"the {noun} '{name}' ({added[name].value}) must be a subclass of {base.__name__}."
        )
    return found

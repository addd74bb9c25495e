"""Benchmark types, drafts and back ends by name: built in, added by other packages, or a project's own."""

from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from korbench_dagster.backends.base import Backend
from korbench_dagster.benchmarks.base import Benchmark
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.drafts.base import Draft
from korbench_dagster.project.documents import parse_yaml, validate

YAML_SUFFIXES = (".yaml", ".yml")
_CATALOG = Path(__file__).parents[1] / "benchmarks" / "catalog"
_OWN_FOLDER = "benchmarks"  # of a project
_BUILT_IN = {
    "benchmarks": {
        "haerae": "haerae:Haerae",
        "haerae_v11": "haerae:HaeraeV11",
        "kornat_social": "kornat:KornatSocial",
        "kornat_knowledge": "kornat:KornatKnowledge",
        "kite_general": "kite.benchmark:KiteGeneral",
        "kite_korean": "kite.benchmark:KiteKorean",
        "ifeval_ko": "ifeval_ko:IfevalKo",
        "kobbq": "kobbq:Kobbq",
        "kmmlu": "kmmlu:Kmmlu",
        "kmmlu_hard": "kmmlu:KmmluHard",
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
    "drafts": {
        "translation": "translation:Translation",
        "korean_instructions": "korean_instructions:KoreanInstructions",
        "opinion_questions": "opinions:OpinionQuestions",
        "knowledge_questions": "knowledge:KnowledgeQuestions",
    },
    "backends": {
        "transformers": "transformers.backend:TransformersBackend",
        "loaded": "transformers.loaded:LoadedBackend",
        "vllm": "served.vllm:VllmBackend",
        "llama_cpp": "served.llama_cpp:LlamaCppBackend",
        "openai": "openai.backend:OpenAIBackend",
        "replay": "replay:ReplayBackend",
        "baseline": "baseline:BaselineBackend",
    },
}


def benchmark_types(root: Path | None = None) -> dict[str, str]:
    """Each name, with where it comes from. Of two with one name, the earlier origin has it."""
    origins = {
        "built-in": sorted([*_BUILT_IN["benchmarks"], *_declarations_in(_CATALOG)]),
        "plug-in": sorted(point.name for point in entry_points(group="korbench.benchmarks")),
        "project": list(_declarations_in(root / _OWN_FOLDER)) if root else [],
    }
    types: dict[str, str] = {}
    for origin, names in origins.items():
        types |= {name: origin for name in names if name not in types}
    return types


def benchmark_class(name: str, root: Path | None = None) -> type[Benchmark[Any]]:
    """`name` may also be a declaration in the project at `root`: its path, or its name in benchmarks/."""
    catalog, own = _declarations_in(_CATALOG), _declarations_in(root / _OWN_FOLDER) if root else {}
    if name.endswith(YAML_SUFFIXES):
        return _declared((root or Path()) / Path(name).expanduser(), root)
    if name in own or not (name in catalog or name in _BUILT_IN["benchmarks"]):
        types = benchmark_types(root)
        if name not in types:
            raise KorbenchError(f"there is no benchmark type '{name}'. {suggest(name, types)}")
        if types[name] == "project":
            return _declared(own[name], root)
        if name in own:
            raise KorbenchError(
                f"{own[name]} has the name of a {types[name]} type. Rename it, or give its path as `type`."
            )
    if name in catalog:
        return _declared(catalog[name], None)
    found: type[Benchmark[Any]] = _load("benchmarks", "benchmark type", name, Benchmark)
    return found


def _declarations_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.glob("[!.]*.y*ml"))
    return {path.stem: path for path in paths if path.suffix in YAML_SUFFIXES}


def _declared(path: Path, root: Path | None) -> type[Benchmark[Any]]:
    try:
        return _class_of(path, path.read_bytes(), root)
    except OSError as error:
        raise KorbenchError(f"{path} cannot be read: {error.strerror}. Correct the `type`.") from None
    except (KorbenchError, ValueError) as error:
        raise KorbenchError(f"{path}: {str(error).lstrip(': ').rstrip('.')}.") from None


@cache
def _class_of(path: Path, content: bytes, root: Path | None) -> type[Benchmark[Any]]:
    from korbench_dagster.benchmarks.declared import declared_class
    from korbench_dagster.benchmarks.declared.declaration import Declaration

    document = parse_yaml(content)
    if not isinstance(document, dict):
        raise KorbenchError("a declaration holds keys such as `source`, `fields` and `scorer`")
    declaration = validate(
        Declaration, {key: value for key, value in document.items() if value is not None}, ""
    )
    # A path is looked for beside the declaration, and else in the project as any other is.
    if declaration.source.path and (beside := path.parent / declaration.source.path).exists():
        place = beside.relative_to(root) if root and beside.is_relative_to(root) else beside
        declaration = replace(declaration, source=replace(declaration.source, path=place.as_posix()))
    return declared_class(path.stem, declaration)


def backend_class(name: str) -> type[Backend[Any]]:
    found: type[Backend[Any]] = _load("backends", "back end", name, Backend)
    return found


def draft_class(name: str) -> type[Draft[Any]]:
    found: type[Draft[Any]] = _load("drafts", "type of draft", name, Draft)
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

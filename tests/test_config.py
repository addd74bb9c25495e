import pytest

from korbench_dagster import demo
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.project.config import load_config


def load(folder, text, encoding="utf-8"):
    (folder / "korbench.yaml").write_bytes(text.encode(encoding))
    return load_config(folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: {}", "unknown key 'modles'. Did you mean 'models'?"),
        (
            "models: {m: {backend: transformer, model: x}}",
            "models.m.backend: there is no back end 'transformer'. Did you mean 'transformers'?",
        ),
        ("models: {m: {bakend: baseline}}", "'bakend' is not a key"),
        (
            "models: {m: {backend: transformers, model: x, dtyp: float32}}",
            "models.m.dtyp: unknown key 'dtyp'. Did you mean 'dtype'?",
        ),
        ("models: {m: {backend: transformers, model: x, dtype: float23}}", "Did you mean 'float32'?"),
        ("models: {m: {backend: transformers}}", "models.m.model is required"),
        ("models: {m: {backend: baseline, metadata: {stpe: 1}}}", "Did you mean 'step'?"),
        ("models: {'a|b': {backend: baseline}}", "for example 'a_b'"),
        ("models: {../up: {backend: baseline}}", "not a usable name"),
        ("models: {m: {backend: baseline}, M: {backend: baseline}}", "too alike"),
        ("models:\n  m: {backend: baseline}\n  m: {backend: baseline}", "line 3: 'm' appears twice"),
        ("benchmarks: {hearae: {}}", "Did you mean 'haerae'?"),
        ("benchmarks: {haerae: {subsets: [histroy]}}", "Did you mean 'history'?"),
        ("benchmarks: {haerae: {protocol: lable}}", "Did you mean 'label'?"),
        ("benchmarks: {haerae: {limit: 0}}", "limit must be at least 1"),
        ("benchmarks: {haerae: {limit: true}}", "limit"),
        ("benchmarks: {haerae: {answer_matcher: judge}}", "there is no model 'judge'"),
        ("benchmarks: {kite_korean: {protocol: label}}", "Use generate"),
        ("shots: [-1]", "none below 0"),
        ("models:\n\tm: 1", "line 2: this is not valid YAML"),
        ("", "`korbench init` writes an example"),
        ("models: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, message):
    with pytest.raises(KorbenchError) as refusal:
        load(tmp_path, text)
    assert message in str(refusal.value)


def test_a_misplaced_secret_is_not_repeated(tmp_path):
    with pytest.raises(KorbenchError, match="api_key_env") as refusal:
        load(tmp_path, "models: {m: {backend: openai, model: x, api_key: sk-very-secret}}")
    assert "very-secret" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
def test_names_stay_as_written(tmp_path, encoding):
    models = "{모델: &b {backend: baseline}, 1.10: *b, no: {<<: *b, seed: 1}}"
    text = f"shots: 3\nmodels: {models}\nbenchmarks:\n  haerae:"
    config = load(tmp_path, text, encoding)
    assert (list(config.models), config.shots) == (["모델", "1.10", "no"], {"haerae": (3,)})


def test_every_example_in_the_starter_file_is_valid(tmp_path):
    lines = (demo.FOLDER / "starter.yaml").read_text(encoding="utf-8").splitlines()
    config = load(
        tmp_path,
        "\n".join(line.replace("  # ", "  ", 1) if line.endswith(("}", "]")) else line for line in lines),
    )
    assert len(config.models) == 5 and len(config.benchmarks) == 10

"""korbench eval"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from korbench_dagster.cli.common import QuietOption, TextOrJsonOption, TrackOption, VerboseOption
from korbench_dagster.cli.run import running, show_run
from korbench_dagster.cli.terminal import note
from korbench_dagster.core.errors import KorbenchError

_FOR_LM_EVAL_S = {
    "--model": "the model itself, as in `korbench eval org/model -b haerae`",
    "--model_args": "the model itself, and flags such as --dtype or --set KEY=VALUE",
    "--tasks": "-b",
    "--num_fewshot": "--shots",
    "--apply_chat_template": "--chat-template",
    "--system_instruction": "--system-prompt",
    "--gen_kwargs": "--temperature, --top-p and --max-tokens",
    "--output_path": "--project",
    "--include_path": "-b with the file",
    "--wandb_args": "--track wandb",
    **dict.fromkeys(("--log_samples", "--use_cache"), "nothing, since every reply is kept"),
}


class EvalCommand(TyperCommand):
    """Explains the slips of those who come from lm_eval, and an unquoted glob."""

    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for flag in (word.partition("=")[0] for word in args if word.startswith("--")):
            if ours := _FOR_LM_EVAL_S.get("--" + flag[2:].replace("-", "_")):
                ctx.fail(f"In place of lm_eval's {flag}, give {ours}.")
        if extra := super().parse_args(ctx, args):
            ctx.fail(
                f"It takes one model, and {extra[0]} is a second. Put a glob in quotes, as in "
                "'runs/checkpoint-*', and commas between benchmarks."
            )
        return extra


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A Hub name, a folder, a quoted glob, a GGUF file, or a server's name for it.",
        ),
    ],
    benchmark: Annotated[
        list[str],
        _option(
            "Benchmarks, suites, files or TYPE=PATH, with commas between.",
            "--benchmark",
            "-b",
            metavar="NAME",
        ),
    ],
    shots: Annotated[
        list[str] | None, _option("Examples in each prompt: 5, or 0,5.", "--shots", "-s", metavar="N")
    ] = None,
    limit: Annotated[int | None, _option("Only the first items of each subset.")] = None,
    repeats: Annotated[int | None, _option("Samples of each item.")] = None,
    protocol: Annotated[
        str | None, _option("How options are scored, as label, option_text or generate.")
    ] = None,
    judge: Annotated[str | None, _option("The model that grades, where a benchmark needs one.")] = None,
    judge_base_url: Annotated[str | None, _option("The judge's server.", metavar="URL")] = None,
    benchmark_setting: Annotated[
        list[str] | None,
        _option("Any setting of the benchmarks. Repeatable.", "--benchmark-set", metavar="KEY=VALUE"),
    ] = None,
    name: Annotated[str | None, _option("What to call the model. It replaces results of that name.")] = None,
    suite: Annotated[str | None, _option("Keep the benchmarks as a suite of this name.")] = None,
    backend: Annotated[
        str | None, _option("transformers, vllm, llama_cpp, openai, replay or baseline.")
    ] = None,
    base_url: Annotated[
        str | None, _option("An OpenAI-compatible server, which makes it an API model.", metavar="URL")
    ] = None,
    api_key_env: Annotated[
        str | None, _option("The variable that holds the server's key.", metavar="NAME")
    ] = None,
    concurrency: Annotated[int | None, _option("Requests to a server at once.")] = None,
    revision: Annotated[str | None, _option("A Hub model's branch or commit.")] = None,
    tokenizer: Annotated[str | None, _option("For a checkpoint that was saved without one.")] = None,
    adapter: Annotated[str | None, _option("A LoRA adapter to merge.")] = None,
    dtype: Annotated[str | None, _option("float32, bfloat16 or float16.")] = None,
    device: Annotated[str | None, _option("auto, cpu, mps, cuda or cuda:N.")] = None,
    gpus: Annotated[int | None, _option("How many GPUs the model is spread over.")] = None,
    batch_size: Annotated[int | None, _option("The most replies generated at once.")] = None,
    max_length: Annotated[int | None, _option("The most tokens of a prompt and its reply.")] = None,
    max_tokens: Annotated[int | None, _option("The most tokens of a reply.")] = None,
    temperature: Annotated[float | None, _option("0, the default, is greedy.")] = None,
    top_p: Annotated[float | None, _option("For sampling.")] = None,
    top_k: Annotated[int | None, _option("For sampling.")] = None,
    seed: Annotated[int | None, _option("For sampling.")] = None,
    system_prompt: Annotated[str | None, _option("Goes before every conversation.")] = None,
    chat_template: Annotated[
        bool | None,
        _option("By default, it is used to generate and not to score.", "--chat-template/--no-chat-template"),
    ] = None,
    thinking: Annotated[
        bool | None, _option("Where the template has a switch.", "--thinking/--no-thinking")
    ] = None,
    trust_remote_code: Annotated[
        bool, _option("Run the checkpoint's own code.", "--trust-remote-code")
    ] = False,
    setting: Annotated[
        list[str] | None, _option("Any other setting of the model. Repeatable.", "--set", metavar="KEY=VALUE")
    ] = None,
    track: TrackOption = None,
    output_format: TextOrJsonOption = "table",
    quiet: QuietOption = False,
    verbose: VerboseOption = False,
    project: Annotated[
        Path | None,
        _option(
            "Where results go. Default: $KORBENCH_PROJECT, else korbench-results.", "--project", metavar="DIR"
        ),
    ] = None,
) -> None:
    """Score one model, with no korbench.yaml. Exits with 1 if a cell or a request failed."""
    given = dict(locals())
    from korbench_dagster.api import evaluating
    from korbench_dagster.api.results import EvaluationError

    settings = {key: given[key] for key in _MODEL_SETTINGS if given[key] is not None}
    settings |= {"trust_remote_code": True} if trust_remote_code else {}
    if gpus and backend in (None, "transformers") and not model.endswith(".gguf"):
        settings["device_map"] = "auto"
    settings |= _assignments("--set", setting)
    own_tokenizer = settings.pop("tokenizer", None)
    for key in settings.keys() & evaluating.OWN_ARGUMENTS:
        raise KorbenchError(
            f"--set takes a setting of the model, and '{key}' is none. See `korbench eval --help`."
        )
    if judge_base_url and not judge:
        raise KorbenchError("--judge-base-url needs --judge, with the server's name for the model.")
    with running(quiet=quiet, verbose=verbose) as display:
        try:
            results = evaluating.evaluate(
                model,
                benchmark,
                tokenizer=own_tokenizer,
                project=project,
                name=name,
                shots=[_count(part) for text in shots or () for part in _parts(text)],
                limit=limit,
                repeats=repeats,
                protocol=protocol,
                benchmark_settings=_assignments("--benchmark-set", benchmark_setting),
                judge={"model": judge, "base_url": judge_base_url} if judge and judge_base_url else judge,
                suite=suite,
                track=track or (),
                reporter=display,
                **settings,
            )
        except EvaluationError as error:
            results = error.results
    assert results.last_run is not None
    show_run(results.last_run, output_format, quiet=quiet)
    if not results.last_run.succeeded:
        raise typer.Exit(1)
    if not quiet:
        from korbench_dagster.project import find_root

        is_found = project is not None or find_root() == results.root
        note(
            f"The results are in {results.root}." + " Give other commands that as --project." * (not is_found)
        )


_MODEL_SETTINGS = (
    *(
        "backend",
        "base_url",
        "api_key_env",
        "concurrency",
        "revision",
        "tokenizer",
        "adapter",
        "dtype",
        "device",
    ),
    *("gpus", "batch_size", "max_length", "max_tokens", "temperature", "top_p", "top_k", "seed"),
    *("system_prompt", "chat_template", "thinking"),
)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise KorbenchError(f"--shots takes counts, as in 5 or 0,5, and not '{text}'.")
    return int(text)


def _assignments(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """Values are YAML, as in korbench.yaml, and `a.b=1` sets a key inside a mapping."""
    from korbench_dagster.project.documents import parse_yaml

    found: dict[str, Any] = {}
    for text in texts or ():
        key, has_value, value = text.partition("=")
        if not (key and has_value):
            raise KorbenchError(f"{flag} takes KEY=VALUE, as in {flag} max_tokens=512.")
        *outer, last = key.strip().replace("-", "_").split(".")
        place = found
        for part in outer:
            if not isinstance(place := place.setdefault(part, {}), dict):
                raise KorbenchError(f"{flag} gives {part} both a value and keys. Keep one.")
        try:
            place[last] = parse_yaml(value.encode())
        except KorbenchError as error:
            raise KorbenchError(f"{flag} {key}: {error}") from None
    return found

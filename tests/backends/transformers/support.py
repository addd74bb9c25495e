"""Driving the back end as the pipeline does, and working out the same answers with transformers alone."""

import torch

from korbench_dagster.backends.base import Job, Workspace
from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.hashing import FileHashes
from korbench_dagster.core.lockfile import LockFile
from korbench_dagster.core.records import Request

OPTIONS = (" (A)", " (B)", " 한국 사람")


def make_settings(model="model", **settings):
    return TransformersSettings(backend="transformers", model=str(model), **{"device": "cpu"} | settings)


def make_backend(root, model="model", name="m", **settings):
    state = root / ".state"
    lock = LockFile(root / "korbench.lock", state / "guard", persist=True)
    workspace = Workspace(root, state, lock, FileHashes(state / "hashes.json"))
    return TransformersBackend(name, make_settings(model, **settings), workspace)


def make_job(log=lambda _: None):
    return Job(benchmark="b", shots=0, protocol="label", items={}, knows_item=bool, launch_id="1", log=log)


def scoring(prompt="질문: 무엇입니까?\n정답:", continuations=OPTIONS, **fields):
    return Request(item_id="s/0", prompt=prompt, continuations=continuations, **fields)


def generating(prompt="질문: 무엇입니까?", max_tokens=12, **fields):
    return Request(item_id="s/0", prompt=prompt, max_tokens=max_tokens, **fields)


def ask(backend, *requests):
    """The responses in the order of the requests, each of which must be answered exactly once."""
    answers = sorted(backend.answer(requests, make_job()), key=lambda answer: answer[0])
    assert [index for index, _ in answers] == list(range(len(requests)))
    return [response for _, response in answers]


@torch.inference_mode()
def direct_score(model, tokens, start):
    tokens = torch.as_tensor(tokens, device=model.device)[None]
    if model.config.is_encoder_decoder:
        logits = model(input_ids=tokens[:, :start], labels=tokens[:, start:]).logits[0]
    else:
        logits = model(input_ids=tokens[:, :-1]).logits[0, start - 1 :]
    return logits.float().log_softmax(-1).gather(1, tokens[0, start:, None]).sum().item()


def direct_logprobs(model, tokenizer, request):
    context = tokenizer.encode(request.text)
    if model.config.is_encoder_decoder:
        wholes = [context + tokenizer.encode(c, add_special_tokens=False) for c in request.continuations]
    else:
        wholes = [tokenizer.encode(request.text + c) for c in request.continuations]
    return [direct_score(model, whole, len(context)) for whole in wholes]


def direct_generation(model, tokens, max_tokens):
    tokens = torch.as_tensor(tokens, device=model.device)[None]
    output = model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=max_tokens, do_sample=False
    )
    new = output[0, 1 if model.config.is_encoder_decoder else tokens.shape[1] :].tolist()
    return new[:-1] if new[-1] == 2 else new

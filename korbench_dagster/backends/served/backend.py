"""The base of back ends that start a server. Each declares its command line and its field names."""

import os
import secrets
import shutil
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from korbench_dagster.backends.base import Identity, Job
from korbench_dagster.backends.local.backend import CheckpointBackend
from korbench_dagster.backends.local.checkpoints import Parts
from korbench_dagster.backends.local.devices import Lease, visible_gpus
from korbench_dagster.backends.local.templates import Chat, plain_context, with_fixed_date
from korbench_dagster.backends.openai.exchange import Exchange
from korbench_dagster.backends.openai.keys import ApiKey
from korbench_dagster.backends.openai.settings import OpenAISettings
from korbench_dagster.backends.openai.spending import SpendingCap
from korbench_dagster.backends.placement import Needs
from korbench_dagster.backends.replies import with_thinking_apart
from korbench_dagster.backends.served.settings import ServedSettings
from korbench_dagster.backends.served.template import Template, template_of
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.files import write_atomically
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, Request, Response

if TYPE_CHECKING:
    from korbench_dagster.backends.served.process import ServerProcess

S = TypeVar("S", bound=ServedSettings)
Post = Callable[[str, Mapping[str, Any]], Any]  # from a route and a body to the server's JSON
MODEL_NAME = "model"  # what requests call it


@dataclass(frozen=True, kw_only=True)
class _ClientSettings(OpenAISettings):
    def seed_for(self, request: Request) -> int | None:
        # Under one seed for all, every item would draw the same random numbers.
        stream = fingerprint([self.seed or 0, request.draw, request.text])
        return int(stream[:7], 16) if self.temperature_for(request) else None


@dataclass(frozen=True)
class _Running:
    parts: Parts
    template: Template
    chat: Chat | None  # None where prompts are plain
    process: "ServerProcess"
    client: OpenAISettings
    key: ApiKey
    held: ExitStack


class ServedBackend(CheckpointBackend[S]):
    engine_version = 1
    winds_down = True
    program: ClassVar[str]
    how_to_install: ClassVar[str]
    key_variable: ClassVar[str]  # where the server looks for the key that requests must carry
    template_flag: ClassVar[str]  # replaces the model's chat template by a file
    scores_prompts: ClassVar[bool] = False  # whether /completions can echo log-probabilities
    _running: _Running | None = None

    @abstractmethod
    def arguments(self, parts: Parts) -> list[object]:
        """The command line, less the program, `--host`, `--port` and `server_args`."""

    @abstractmethod
    def request_fields(self) -> dict[str, Any]:
        """Beyond OpenAI's. Each has a value even where it is not set, or the server would take its own."""

    @abstractmethod
    def concurrency(self, parts: Parts) -> int: ...

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def template(self, parts: Parts) -> Template:
        return template_of(parts.tokenizer)

    def reply_in(self, error: str, template: Template) -> dict[str, Any] | None:
        """The completion that an error's message holds, where the server fails after the model answered."""
        return None

    def confirm(self, parts: Parts, post: Post) -> None:
        """Refuses a server that has started, but does not serve these parts."""

    def identity(self, kind: Kind) -> Identity:
        flags = [
            [flag, *map(self._content_of, values)]
            for flag, *values in self.settings.flags()
            if not self.settings.speed_flags.fullmatch(flag)
        ]
        return super().identity(kind) | ({"server_args": sorted(flags, key=lambda f: f[0])} if flags else {})

    def supports(self, kind: Kind, benchmark: str) -> bool:
        return kind == "generate" or (self.scores_prompts and not self.settings.chat_template)

    def finish(self, request: Request, response: Response) -> Response:
        return with_thinking_apart(request, response, self.settings.stop)

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        from korbench_dagster.backends.openai.connection import Connection
        from korbench_dagster.backends.openai.dispatch import Dispatcher

        if not requests:
            return
        running = self._server(requests[0], job)
        client, process = running.client, running.process
        # In this order, the server's prefix cache still holds what neighbours share.
        order = sorted(range(len(requests)), key=lambda index: requests[index].text)
        waiting = deque(Exchange(index, requests[index], client) for index in order)
        no_cap = SpendingCap(None, self.workspace.state, job.launch_id, self.name)
        reply_in = partial(self.reply_in, template=running.template)
        try:
            with (
                closing(Connection(client, self.workspace, job, running.key, reply_in)) as connection,
                closing(Dispatcher(connection, client, no_cap, job)) as dispatcher,
            ):
                for index, response in dispatcher.send(waiting):
                    if response.status != "failed" or not process.has_ended():
                        yield index, self._as_local(running, requests[index], response)
        except KorbenchError:
            if job.cancelled.is_set():
                raise KeyboardInterrupt from None
            if process.is_healthy() or not process.has_ended(within=5):
                raise
        if process.has_ended():
            raise process.failure("stopped while it was answering")

    def needs(self) -> Needs:
        return Needs(0 if self.settings.device == "cpu" else self.settings.gpus, self.settings.replicas)

    def close(self) -> None:
        if self._running is not None:
            running, self._running = self._running, None
            running.held.close()

    def _server(self, first: Request, job: Job) -> _Running:
        parts = self.parts()
        if self._running is None or self._running.parts != parts or self._running.process.has_ended():
            self.close()
            self._running = self._start(parts, first, job)
            if self.parts() != parts:
                self.close()
                raise KorbenchError(f"{self.settings.model} changed while it was being loaded. Run again.")
        return self._running

    def _start(self, parts: Parts, first: Request, job: Job) -> _Running:
        from korbench_dagster.backends.served.process import HOST, ServerProcess, free_port

        settings, program, template = self.settings, self._executable(), self._applied_template(parts)
        if settings.chat_template and not template.source:
            raise KorbenchError(f"{settings.model} has no chat template. Remove `chat_template: true`.")
        folder, arguments = self.workspace.state / "served", [*self.arguments(parts), *settings.server_args]
        if template.source and (fixed := with_fixed_date(template.source)) != template.source:
            template, file = replace(template, source=fixed), folder / f"{fingerprint(fixed)}.jinja"
            write_atomically(file, fixed)
            arguments += [self.template_flag, file]
        uses_chat = template.source and settings.chat_template is not False
        chat = Chat(settings, template.apply) if uses_chat else None
        self._context(chat, first)  # A wrong setting is refused before the minutes that a start takes.
        # The key keeps this machine's other users out, and korbench from asking a server that is not its own.
        key = ApiKey(secrets.token_hex(16))
        environment = self.environment() | {self.key_variable: key.value}
        environment["PATH"] = os.pathsep.join([str(program.parent), environment.get("PATH", os.defpath)])
        with ExitStack() as held:
            environment |= self._lease_gpus(held, job)
            port = free_port()
            command = [program, *arguments, "--host", HOST, "--port", port]
            log = folder / f"{fingerprint(self.name)[:8]}-{port}.log"
            job.log(f"Starting {program.name} for {self.name}. Its log is {log}.")
            process = ServerProcess(list(map(str, command)), port, environment, self.workspace.root, log)
            held.callback(process.stop)
            process.wait_until_ready(settings.startup_timeout, job)
            self.confirm(parts, partial(process.post, key=key.value, timeout=settings.timeout))
            client = self._client(f"http://{HOST}:{port}/v1", parts, chat)
            return _Running(parts, template, chat, process, client, key, held.pop_all())

    def _applied_template(self, parts: Parts) -> Template:
        template = self.template(parts)
        for flag, *values in self.settings.flags():
            if flag == self.template_flag:
                path = self.workspace.root / "".join(values)
                if not _is_file(path):
                    raise KorbenchError(f"{flag} in `server_args` must name a file, but {path} is none.")
                template = replace(template, source=path.read_text("utf-8", errors="replace"))
        return template

    def _executable(self) -> Path:
        name = self.settings.executable or self.program
        beside = self.workspace.resolve(name)
        found = shutil.which(beside if os.sep in name else name) or shutil.which(beside)
        if found is None:
            raise KorbenchError(
                f"There is no program '{name}' to run. {self.how_to_install}, and put it on PATH or give its "
                "path as `executable`."
            )
        return Path(found).absolute()

    def _lease_gpus(self, held: ExitStack, job: Job) -> dict[str, str]:
        """The variables that confine the server to them."""
        if self.settings.device == "cpu":
            return {"CUDA_VISIBLE_DEVICES": ""}
        if not (present := visible_gpus()):
            return {}  # Other makers' cards are left to the server.
        if self.settings.gpus > len(present):
            raise KorbenchError(
                f"`gpus` is {self.settings.gpus}, but this machine has {len(present)}. Lower it."
            )
        lease = Lease(present, self.settings.gpus, job.log, job.cancelled)
        held.callback(lease.release)
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, lease.indices))}

    def _client(self, url: str, parts: Parts, chat: Chat | None) -> OpenAISettings:
        settings = self.settings
        variables = chat.variables(settings.thinking) if chat else {}
        return _ClientSettings(
            backend="openai",
            model=MODEL_NAME,
            base_url=url,
            chat_template=chat is not None,
            system_prompt=settings.system_prompt,
            max_tokens=settings.max_tokens,
            temperature=settings.temperature or 0.0,
            top_p=settings.top_p or 1.0,
            seed=settings.seed,
            extra_body=self.request_fields() | ({"chat_template_kwargs": variables} if variables else {}),
            concurrency=self.concurrency(parts),
            timeout=settings.timeout,
            max_retries=2,
        )

    def _context(self, chat: Chat | None, request: Request) -> str:
        if chat is None or request.kind == "likelihood":
            return plain_context(request, self.settings)
        return chat.context(request)

    def _as_local(self, running: _Running, request: Request, response: Response) -> Response:
        """The response as the `transformers` back end would give it."""
        sent = replace(request, shots=request.shots[: len(request.shots) - response.shots_dropped])
        prompt = self._context(running.chat, sent)
        response = replace(response, prompt=prompt, engine=self.settings.backend)
        if (raw := response.raw) is None:
            return response
        text = raw.text or ""
        if response.reasoning:  # A reasoning parser in `server_args` has taken the tags out.
            text = f"<think>{response.reasoning}</think>{text}"
        special = tuple(token for token in running.template.special_tokens if token in text)
        return self.finish(request, replace(response, raw=replace(raw, text=text, special_tokens=special)))

    def _usual_dtype(self) -> str:
        has_gpu = self.settings.device != "cpu" and (self.workspace.slurm or visible_gpus())
        return "bfloat16" if has_gpu else "float32"

    def _content_of(self, value: str) -> str:
        """A flag's file counts by what is in it, as the weights do."""
        path = self.workspace.root / value
        return self.workspace.hashes.of(path) if _is_file(path) else value


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # A flag's value, such as JSON, may be too long for a name.
        return path.is_file()
    return False

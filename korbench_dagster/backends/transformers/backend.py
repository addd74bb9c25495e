"""The `transformers` back end."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from korbench_dagster.backends.base import Job, ModelSettings
from korbench_dagster.backends.local.backend import CheckpointBackend
from korbench_dagster.backends.placement import Needs
from korbench_dagster.backends.replies import with_thinking_apart
from korbench_dagster.backends.transformers.settings import TransformersSettings
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.records import Request, Response

if TYPE_CHECKING:
    from korbench_dagster.backends.transformers.runner import Runner

# Raise it when a fix changes what models answer, so that cached answers are not reused.
ENGINE_VERSION = 1


class TransformersBackend(CheckpointBackend[TransformersSettings]):
    settings_type: ClassVar[type[ModelSettings]] = TransformersSettings
    engine_version = ENGINE_VERSION
    _runner: "Runner | None" = None

    def finish(self, request: Request, response: Response) -> Response:
        return with_thinking_apart(request, response, self.settings.stop)

    def answer(self, requests: Sequence[Request], job: Job) -> Iterator[tuple[int, Response]]:
        from korbench_dagster.backends.transformers.runner import Runner

        parts = self.parts()
        if self._runner is None or self._runner.parts != parts:
            self.close()
            self._runner = Runner(parts, self.settings, job.log)
            if self.parts() != parts:
                self.close()
                raise KorbenchError(f"{self.settings.model} changed while it was being loaded. Run again.")
        yield from self._runner.answer(requests, job.log)

    def needs(self) -> Needs:
        settings = self.settings
        gpus = 0 if settings.device in ("cpu", "mps") else settings.gpus if settings.device_map else 1
        return Needs(gpus, settings.replicas)

    def close(self) -> None:
        if self._runner is not None:
            runner, self._runner = self._runner, None
            runner.close()

    def _usual_dtype(self) -> str:
        return "float32" if self.settings.device in ("cpu", "mps") else super()._usual_dtype()

"""The settings that all served models share."""

import re
from dataclasses import dataclass
from typing import ClassVar, Literal

from korbench_dagster.backends.local.settings import CheckpointSettings
from korbench_dagster.core.settings import require


@dataclass(frozen=True, kw_only=True)
class ServedSettings(CheckpointSettings):
    # Flags that korbench sets, with the setting that decides each, if one does.
    own_flags: ClassVar[dict[str, str | None]] = {}
    # Flags that decide only where and how fast. Any other is part of the model's identity.
    speed_flags: ClassVar[re.Pattern[str]] = re.compile("")

    server_args: tuple[str | int | float, ...] = ()
    # The rest are no part of the model's identity.
    executable: str | None = None
    device: Literal["auto", "cpu"] = "auto"
    gpus: int = 1
    concurrency: int | None = None
    timeout: float = 7200.0  # for one reply, which may wait behind all the others
    startup_timeout: float = 1800.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("gpus", "concurrency", "timeout", "startup_timeout"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"{name} must be above 0")
        require(self.executable is None or bool(self.executable.strip()), "executable must name a program")
        require(
            "\0" not in f"{self.executable}{''.join(map(str, self.server_args))}", "a NUL cannot be passed"
        )
        for flag, *_ in self.flags():
            require(
                re.fullmatch(r"--?[A-Za-z]\S*", flag) is not None,
                f"server_args must list single words, a flag first, as in [--flag, 2], not '{flag}'",
            )
            instead = f" from `{self.own_flags[flag]}`" if self.own_flags.get(flag) else ""
            require(
                flag not in self.own_flags, f"server_args must not hold {flag}, which korbench sets{instead}"
            )

    def flags(self) -> list[list[str]]:
        """Each flag of `server_args` in one spelling, followed by its values."""
        found: list[list[str]] = []
        for word in map(str, self.server_args):
            if found and not re.match(r"--?[A-Za-z]", word):
                found[-1].append(word)
            else:
                flag, *values = word.split("=", 1)
                found.append([flag.replace("_", "-"), *values])
        return found

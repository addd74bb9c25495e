"""A worker as a Slurm job."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from korbench_dagster.backends.placement import JobSettings, Needs
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.models.workers import slurm_keeper
from korbench_dagster.models.workers.hosts import Ending, Status
from korbench_dagster.models.workers.mail import ALIVE
from korbench_dagster.models.workers.worker import work_in_job

_FIX = "Check `slurm` in korbench.yaml."
_ENDINGS = {
    "TIMEOUT": Ending("reached its time limit", "It had answered nothing by then. Raise `slurm.hours`."),
    "PREEMPTED": Ending("was preempted", "Run again, or choose another `slurm.partition`.", retries=20),
    "NODE_FAIL": Ending("lost its node", "Run again.", retries=2),
    "BOOT_FAIL": Ending("lost its node", "Run again.", retries=2),
    "CANCELLED": Ending("was cancelled", "That is the second time. Run again to resume.", 1, is_meant=True),
    "OUT_OF_MEMORY": Ending("ran out of memory", "Raise `slurm.memory_gb`."),
    "DEADLINE": Ending("missed its deadline", _FIX),
    "FAILED": Ending("failed"),
    "COMPLETED": Ending("ended early"),
    "SPECIAL_EXIT": Ending("failed"),
    "FORGOTTEN": Ending("has ended, and Slurm no longer knows why"),
}
# Reasons for waiting that no amount of it will change.
_HOPELESS = {
    r"PartitionTimeLimit|\w*MaxWall\w*PerJob\w*": "Lower `slurm.hours`. A job that needs more is resumed.",
    r"PartitionConfig|PartitionNodeLimit|BadConstraints|\w+Max\w+Per(Job|Node)\w*|QOSMin\w+|MaxMemPerLimit": (
        "Its partition or account does not allow the GPUs, CPUs or memory that it asks for. " + _FIX
    ),
    r"Invalid(Account|QOS)|(Account|QOS)NotAllowed": "Check `slurm.account` and `slurm.qos`.",
    r"DependencyNeverSatisfied": _FIX,
    r"launch.failed.requeued.held|JobHoldMaxRequeue": "The node could not start it. Ask the cluster's admin.",
}
_HOPE_SECONDS = 20  # Slurm gives some of those reasons for a moment, before it has looked properly.
_REMINDER_SECONDS = 600
_LONGEST_POLL_SECONDS = 30


class SlurmJob:
    def __init__(self, folder: Path, model: str, needs: Needs, settings: JobSettings) -> None:
        _require_submittable(folder, model, needs)
        submitit = _submitit()

        name = f"korbench-{model}-{folder.name}"
        self._cancel = ["scancel", "--quiet", f"--name={name}"]  # Its id is known only once it exists.
        (folder / ALIVE).touch()
        self._keeper = subprocess.Popen(
            [
                sys.executable,
                "-I",
                "-S",
                slurm_keeper.__file__,
                folder / ALIVE,
                str(os.getpid()),
                *self._cancel,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=_without_defaults(),
            start_new_session=True,
        )
        try:
            executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)} -P")
            executor.update_parameters(job_name=name, **_parameters(needs, settings))
            job = executor.submit(work_in_job, folder)
        except BaseException as error:
            self.stop(is_leaving=False)
            if isinstance(error, submitit.core.utils.FailedJobError):
                raise KorbenchError(_refusal(model, needs, str(error))) from None
            raise
        self._id, self._folder = job.job_id, folder
        self.name, self.log = f"Slurm job {job.job_id} of {model}", job.paths.stdout
        self._seen = ("", "")
        self._changed_at = self._looked_at = self._said_at = time.monotonic()

    def look(self, log: Callable[[str], None]) -> Status:
        now = time.monotonic()
        if now - self._looked_at < min(1 + (now - self._changed_at) / 10, _LONGEST_POLL_SECONDS):
            return None
        state, reason = seen = self._ask_slurm()
        self._looked_at = time.monotonic()
        is_news = seen != self._seen or now - self._said_at > _REMINDER_SECONDS
        if seen != self._seen:
            self._seen, self._changed_at = seen, now
        if ending := _ENDINGS.get(state):
            return self._explained(ending)
        fix = next((fix for pattern, fix in _HOPELESS.items() if re.fullmatch(pattern, reason)), None)
        if state == "PENDING" and fix and now - self._changed_at > _HOPE_SECONDS:
            return Ending(f"can never start ({reason})", fix)
        if is_news and state not in ("RUNNING", "COMPLETING") and (state, reason) != ("PENDING", "None"):
            self._said_at = now
            log(f"{self.name} is waiting: {state.lower() if reason == 'None' else reason}.")
        return "queued" if state in ("PENDING", "REQUEUED", "REQUEUE_HOLD") else None

    def stop(self, *, is_leaving: bool) -> None:
        if is_leaving:  # Slurm is to record it as completed.
            self._keeper.kill()
        elif self._keeper.poll():  # Someone has killed it.
            subprocess.run(self._cancel, env=_without_defaults(), check=False)
        with suppress(subprocess.TimeoutExpired):  # The keeper goes on trying.
            self._keeper.communicate(timeout=10)

    def _ask_slurm(self) -> tuple[str, str]:
        """Its state and the reason. submitit would ask sacct, which needs accounting and gives no reason."""
        command = ["squeue", "--noheader", "--all", "--states=all", f"--jobs={self._id}", "--format=%T|%r"]
        said = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=_without_defaults(), check=False
        )
        if said.returncode and "Invalid job id" not in said.stderr:
            return "UNKNOWN", f"Slurm does not answer ({said.stderr.strip()})"
        state, _, reason = said.stdout.strip().partition("|")
        return state or "FORGOTTEN", reason

    def _explained(self, ending: Ending) -> Ending:
        if ending.fix or self.log in self._folder.iterdir():
            return ending
        return ending._replace(
            fix=f"It left no log, so its node probably cannot write to {self._folder.parent}. "
            "Keep the project on a file system that the nodes share."
        )


def _submitit() -> Any:
    """Its import would close every logging handler, and deadlock with a thread that is logging."""
    os.environ["SUBMITIT_LOG_LEVEL"] = "NOCONFIG"
    import submitit

    return submitit


def _require_submittable(folder: Path, model: str, needs: Needs) -> None:
    if missing := next((n for n in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(n)), None):
        raise KorbenchError(
            f"korbench.yaml has `slurm`, but {missing} is not on PATH. Run korbench where you submit jobs, "
            "or set KORBENCH_SLURM=0 to run the models on this machine."
        )
    if needs.gpus is None:
        raise KorbenchError(
            f"A job cannot ask for all the GPUs that there are. Give {model} a number of `gpus`."
        )
    if set(str(folder)) & set("%'\n"):
        raise KorbenchError(
            f"Slurm cannot write a log in {folder}. Take the % or ' out of the project's path."
        )


def _parameters(needs: Needs, settings: JobSettings) -> dict[str, Any]:
    shares = needs.gpus or 1
    options = {
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "gres": ":".join(filter(None, ["gpu", settings.gpu_type, str(needs.gpus)])) if needs.gpus else None,
        "time": math.ceil(settings.hours * 60),
        "ntasks": 1,
        "cpus_per_task": settings.cpus * shares,
        "mem": settings.memory_gb and f"{math.ceil(settings.memory_gb * shares * 1024)}M",
    } | {name.replace("-", "_"): value for name, value in settings.options.items()}
    setup = [
        "unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID",  # inherited, where the run is in a job itself
        'export OMP_NUM_THREADS="${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"',
        *(["export HF_HUB_OFFLINE=1"] if settings.offline else []),
        *settings.setup,
    ]
    return {
        "additional_parameters": {k: v for k, v in options.items() if v is not None and v is not False},
        "setup": setup,
        "stderr_to_stdout": True,
        "use_srun": False,
        "wckey": None,
    }


def _refusal(model: str, needs: Needs, output: str) -> str:
    lines = [line.removeprefix("sbatch: ").removeprefix("error: ").strip() for line in output.splitlines()]
    said = "; ".join(filter(None, lines)).replace("Batch job submission failed: ", "").rstrip(".")
    gpus = f" It asks for {needs.gpus} GPU{'s' * (needs.gpus != 1)}; `device: cpu` asks for none."
    is_about_gpus = needs.gpus and re.search("gres|node configuration", said, re.IGNORECASE)
    return f"Slurm refused the job of {model}: {said}.{gpus if is_about_gpus else ''} {_FIX}"


def _without_defaults() -> dict[str, str]:
    """A user's own filters for squeue and scancel could hide the job."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}

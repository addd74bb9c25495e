"""A real Slurm of one node, on loopback and in a temporary folder. Its GPUs are only names."""

import getpass
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.defs.running_ui import free_port
from tests.programs import require_program
from tests.projects import wait_until

_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
MessageTimeout=60
KillWait=5
MinJobAge=3600
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=64000 Gres=gpu:tiny:4
PartitionName=main Nodes=node Default=YES MaxTime=24:00:00
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
PartitionName=closed Nodes=node State=DOWN
"""


def slurm(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout.strip()


def jobs(states="pending,running,completing", show="%i"):
    """Oldest first."""
    return slurm("squeue", "--noheader", "--sort=i", f"--states={states}", f"--format={show}").splitlines()


@contextmanager
def slurm_cluster():
    """Slurm's commands reach it, and no other cluster, until the block ends."""
    # Debian keeps the daemons off a user's PATH.
    with patch.dict(os.environ, PATH=os.pathsep.join([os.environ["PATH"], "/usr/sbin"])):
        munged, controller, node, _ = map(require_program, ("munged", "slurmctld", "slurmd", "sbatch"))
    # Not pytest's folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, host = Path(name), socket.gethostname().partition(".")[0]
        ports = free_port(), free_port()
        settings = _SETTINGS.format(folder=folder, host=host, ports=ports, user=getpass.getuser())
        (folder / "slurm.conf").write_text(settings, encoding="utf-8")
        (folder / "gres.conf").write_text(f"Name=gpu Type=tiny File={folder}/gpu[0-3]\n", encoding="utf-8")
        for number in range(4):
            (folder / f"gpu{number}").touch()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        outside = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH", "SQUEUE"))}
        stack.enter_context(patch.dict(os.environ, outside, clear=True, SLURM_CONF=f"{folder}/slurm.conf"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.terminate)
            return process

        files = [f"--{part}-file={folder}/munge.{part}" for part in ("key", "pid", "seed")]
        daemons = [start(munged, "--foreground", "--force", f"--socket={folder}/munge.socket", *files)]
        wait_until((folder / "munge.socket").exists, "munged")
        daemons += [start(controller, "-D", "-i"), start(node, "-D", "-N", "node")]

        def is_up():
            assert all(daemon.poll() is None for daemon in daemons)
            return subprocess.run(["sinfo", "-ho%T"], capture_output=True, check=False).stdout == b"idle\n"

        wait_until(is_up, "Slurm")
        try:
            yield
        finally:
            cancel_all()


def cancel_all():
    if left := jobs():
        slurm("scancel", *left)
    wait_until(lambda: not jobs(), "the jobs to end")

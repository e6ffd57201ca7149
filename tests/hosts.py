"""Machines for tests: namespaces with their own network, processes and home, and no way out."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from tests.helpers import finish, start

# Without root, a user namespace gives the right to make the others.
AS_ROOT = [] if os.getuid() == 0 else ["--map-root-user"]
ENTER_AS_ROOT = [] if os.getuid() == 0 else ["--user", "--preserve-credentials"]
# When the first process of a process namespace ends, so do all the others.
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Ray keeps its files at one path on every machine, so each host mounts its own folder there.
HOLD = ["sh", "-c", 'ip link set lo up && mount --bind "$0" "$1" && echo ready && read _']


class Host:
    def __init__(self, pid, folder, ray_folder):
        self.pid, self.ray_folder = pid, ray_folder
        self.home, self._temporary = folder / "home", folder
        self.home.mkdir()

    def start(self, *command, cwd=None, **environment):
        enter = ["nsenter", f"--target={self.pid}", *ENTER_AS_ROOT, "--net", "--pid", "--mount"]
        own = {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.ray_folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MPLCONFIGDIR": str(self._temporary / "matplotlib"),
            "KERAS_HOME": str(self._temporary / "keras"),
        }
        program = [*enter, f"--wd={cwd or self._temporary}"]
        return start(*command, program=program, **own | environment)

    def run(self, *command, **more):
        return finish(self.start(*command, **more))

    def processes(self, word):
        """Those whose command line has the word."""
        found, namespace = [], Path(f"/proc/{self.pid}/ns/net").readlink()
        for process in psutil.process_iter(["cmdline"]):
            with suppress(OSError):
                inside = Path(f"/proc/{process.pid}/ns/net").readlink() == namespace
                if inside and word in " ".join(process.info["cmdline"] or ()):
                    found.append(process)
        return found


@contextmanager
def new_host(beside=None):
    """A host with only loopback. One made `beside` another can be linked to it."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("test hosts need Linux, util-linux and iproute2")
    unshare = [*UNSHARE, *AS_ROOT]
    if beside and ENTER_AS_ROOT:
        unshare = ["nsenter", f"--target={beside.pid}", *ENTER_AS_ROOT, *UNSHARE]
    # Ray's sockets are in it, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as folder:
        own = Path(folder, "r")
        own.mkdir()
        ray_folder = beside.ray_folder if beside else own
        command = [*unshare, *HOLD, own, ray_folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if not holder.stdout.readline():
                pytest.skip("a network namespace cannot be made here")
            (first,) = psutil.Process(holder.pid).children()
            yield Host(first.pid, Path(folder), ray_folder)


@contextmanager
def linked_hosts(*addresses):
    """Two hosts with a cable between them, and no route to anywhere else."""
    with new_host() as one, new_host(beside=one) as other:
        cable = f"ip link add cable type veth peer name cable netns {other.pid}"
        enter = ["nsenter", f"--target={one.pid}", *ENTER_AS_ROOT, "--net"]
        subprocess.run([*enter, *cable.split()], check=True)
        for host, address in zip((one, other), addresses, strict=True):
            host.run("sh", "-c", f"ip address add {address}/30 dev cable && ip link set cable up")
        yield one, other

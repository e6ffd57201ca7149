"""Loaded into the zip's Python, to name what the scoring server would refuse, and measure memory.

It catches honest mistakes, even those that the zip swallows. It is not a sandbox. It runs on any
Python that an organizer's image may have, so it keeps to old syntax.
"""

import atexit
import errno
import os
import socket
import sys
import time
import weakref
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event, the argument indices of each path that it changes and of its dir_fd.
_CHANGED_PATHS = {
    "os.chmod": ((0, 2),),
    "os.link": ((1, 3),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, 2),),
    "shutil.rmtree": ((0, 1),),
}
_EVENTS_THAT_FOLLOW_LINKS = ("open", "os.chmod", "os.truncate")
_SAMPLING_INTERVAL_SECONDS = 0.1
_LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", socket.gethostname())


def _as_prefix(path: Any) -> str:
    """One spelling of a path, with which the spelling of everything inside it starts."""
    return os.path.join(os.path.normcase(os.path.realpath(os.fsdecode(path))), "")


_DATA = _as_prefix(os.environ["SMOKE_DATA"])
_REPORTS = os.environ["SMOKE_REPORTS"]
_WRITABLE = tuple(map(_as_prefix, [_REPORTS, *os.environ["SMOKE_WRITABLE"].split(os.pathsep)]))
_own_sockets: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _refuse(kind: str, subject: object, code: int) -> None:
    os.write(2, "\n[smoke guard] {}: {!r}\n".format(kind, subject).encode())
    raise OSError(code, os.strerror(code), str(subject))


def _resolve_target(event: str, path: Any, dir_fd: Any) -> Any:
    """Return the prefix of what `event` changes, or None if that cannot be determined."""
    if isinstance(path, int):
        return None
    path = os.fsdecode(path)
    if dir_fd not in (None, -1) and not os.path.isabs(path):
        directory = "/proc/self/fd/{}".format(dir_fd)
        if not os.path.isdir(directory):
            return None
        path = os.path.join(directory, path)
    if event not in _EVENTS_THAT_FOLLOW_LINKS and os.path.islink(path):
        parent, name = os.path.split(path)
        return os.path.join(_as_prefix(parent), os.path.normcase(name), "")
    return _as_prefix(path)


def _check_write(event: str, path: Any, dir_fd: Any = None, may_be_elsewhere: bool = False) -> None:
    real = _resolve_target(event, path, dir_fd)
    if real is None or (event == "os.mkdir" and os.path.isdir(real)):
        return
    if real.startswith(_DATA) and not may_be_elsewhere:
        _refuse("data", path, errno.EROFS)
    if not real.startswith(_WRITABLE):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)


def _is_own(address: Any) -> bool:
    own_ports = [own.getsockname()[1] for own in _own_sockets if own.fileno() >= 0]
    return address[0] in _LOOPBACK and ("SMOKE_ISOLATED" in os.environ or address[1] in own_ports)


def _audit(event: str, arguments: Any) -> None:
    if event == "open":
        path, mode, flags = arguments
        if flags & _WRITING and not isinstance(path, int):
            # The event of os.open, which has no mode, omits dir_fd. A real write to data/ then
            # fails on the container's read-only mount, or shows in the plain process's copy.
            _check_write(event, path, may_be_elsewhere=mode is None and not os.path.isabs(path))
    elif event in _CHANGED_PATHS:
        for path_index, dir_fd_index in _CHANGED_PATHS[event]:
            dir_fd = arguments[dir_fd_index] if dir_fd_index < len(arguments) else None
            _check_write(event, arguments[path_index], dir_fd)
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        if arguments[0] not in _LOOPBACK:
            _refuse("network", arguments[0], errno.ENETUNREACH)
    elif event in ("socket.bind", "socket.connect", "socket.sendto"):
        if not isinstance(arguments[1], tuple):
            return
        if event == "socket.bind":
            _own_sockets.add(arguments[0])
        elif not _is_own(arguments[1]):
            _refuse("network", arguments[1], errno.ENETUNREACH)


def _read_memory(process_id: str, field: str) -> int:
    """Return a field of /proc/PID/status in bytes, or 0 if the process or the field is gone."""
    try:
        with open("/proc/{}/status".format(process_id), "rb") as file:
            lines = [line for line in file if line.startswith(field.encode())]
    except OSError:
        return 0
    return int(lines[0].split()[1]) * 1024 if lines else 0


def _report_memory(name: object, byte_count: int) -> None:
    try:
        with open(os.path.join(_REPORTS, "memory-{}".format(name)), "wb") as file:
            file.write(str(byte_count).encode())
    except OSError:  # A measurement must never fail the zip.
        pass


def _sample_container_memory() -> None:
    """Report the peak of the other processes' summed resident memory, until the container ends."""
    peak, own_id = 0, str(os.getpid())
    while True:
        process_ids = [name for name in os.listdir("/proc") if name.isdigit() and name != own_id]
        total = sum(_read_memory(process_id, "VmRSS:") for process_id in process_ids)
        if total > peak:
            peak = total
            _report_memory("total", peak)
        time.sleep(_SAMPLING_INTERVAL_SECONDS)


def _start_sampler() -> None:
    """Fork one sampler per container. A thread would stall on the GIL, and make forks unsafe."""
    if sys.platform == "win32":
        return
    try:
        os.close(os.open(os.path.join(_REPORTS, "sampler"), os.O_CREAT | os.O_EXCL))
    except OSError:
        return
    child_id = os.fork()
    if child_id:
        os.waitpid(child_id, 0)
        return
    try:
        if not os.fork():
            os.closerange(0, 256)  # An entrypoint's `| tee log.txt` waits for its pipe to close.
            _sample_container_memory()
    finally:
        os._exit(0)


if "SMOKE_ISOLATED" in os.environ:
    _start_sampler()
# The kernel's high-water mark includes spikes between samples.
atexit.register(lambda: _report_memory(os.getpid(), _read_memory("self", "VmHWM:")))
if hasattr(sys, "addaudithook"):
    sys.addaudithook(_audit)

"""Starting Ray on this machine, without its dashboard process.

That process asks cloud metadata addresses where it is running, and reports to Ray's makers, even
with the dashboard and usage statistics turned off. No setting leaves it out, so Ray is patched,
and only in a process of trapline's own: this module, run as a program.
"""

import importlib.metadata
import importlib.util
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

from trapline.system.chatter import CHATTER
from trapline.system.console import command_line
from trapline.system.hardware import cpu_count
from trapline_schema.errors import TraplineError

# Ray Train asks the dashboard about its controller every second. Given a URL with no host, it gives
# up at once with a one-line warning, where it would otherwise wait and then print a traceback.
_NO_DASHBOARD = {"RAY_API_SERVER_ADDRESS": "http://:0"}
_NO_DASHBOARD_WARNING = "Failed to query Ray Train Controller actor state"
# Ray reads these when it is imported, and its processes inherit them.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DEDUP_LOGS_SKIP_REGEX": f"{CHATTER}|{_NO_DASHBOARD_WARNING}",
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_THIS_PROGRAM = [sys.executable, "-P", "-m", __name__]
_PRIVATE = "private"


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise TraplineError("This needs the ray extra: in the checkout, pip install '.[ray]'.")


def token_refused() -> TraplineError:
    return TraplineError(
        "This machine's Ray token is missing, or is not the cluster's. Copy ~/.ray/auth_token here "
        "from the cluster's first machine, where `ray get-auth-token --generate` makes it."
    )


def start_node(options: Sequence[str]) -> int:
    """Run `ray start`, which leaves Ray running, and return its exit status."""
    require_ray()
    command = [*_THIS_PROGRAM, "start", "--disable-usage-stats", *options]
    return subprocess.run(command, env=os.environ | QUIET | _NO_DASHBOARD).returncode


@contextmanager
def private_ray() -> Iterator[str]:
    """Yield the address of a Ray that listens on loopback, and that ends with this process."""
    os.environ.update(QUIET | _LOOPBACK_ONLY)
    # Without one, Ray would make a token and store it in the user's home.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with subprocess.Popen(
        [*_THIS_PROGRAM, _PRIVATE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # Ctrl-C is for the caller, whose end stops Ray.
    ) as keeper:
        assert keeper.stdout
        if not (address := keeper.stdout.readline().strip()):
            raise TraplineError("Ray could not start on this machine. Its reason is above.")
        yield address


def _keep_private_ray() -> None:
    import ray

    context = ray.init(
        "local",
        num_cpus=cpu_count(),
        include_dashboard=False,
        logging_level="error",
        log_to_driver=False,
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()  # It ends when the caller has finished, or has died.
    ray.shutdown()


def _run_rays_command_line() -> None:
    from ray.exceptions import AuthenticationError

    try:
        importlib.metadata.entry_points(group="console_scripts")["ray"].load()()
    except AuthenticationError:
        raise token_refused() from None


if __name__ == "__main__":
    with command_line(), mock.patch("ray._private.node.Node.start_api_server"):
        if sys.argv[1] == _PRIVATE:
            _keep_private_ray()
        else:
            _run_rays_command_line()

"""Stands in for Debian 12's `docker`, which has no BuildKit. It runs nothing of a zip.

It keeps what it was given in the folder MOCK_DOCKER. MOCK_DOCKER_MODE may be `rootless`, `down`
or `failing-build`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

KEPT, MODE = Path(os.environ["MOCK_DOCKER"]), os.environ.get("MOCK_DOCKER_MODE")


def build(arguments):
    context = Path(arguments[-1])
    lines = (context / "Dockerfile").read_text().splitlines()
    instructions = " ".join(line for line in lines if not line.startswith("#"))
    newer = ("--secret", "--mount", "--chmod", "--link", "<<")
    if any(feature in " ".join([*arguments, instructions]) for feature in newer):
        sys.exit("this option requires BuildKit")
    if MODE == "failing-build":
        sys.exit("the build failed")
    shutil.copytree(context, KEPT / "context", dirs_exist_ok=True)
    with (KEPT / "builds").open("a") as builds:
        print(json.dumps(arguments), file=builds)


def inspect(name):
    if not name.startswith("trapline-runtime"):
        if not (KEPT / "base-id").exists():
            sys.exit("No such image")
        return {"Id": (KEPT / "base-id").read_text()}
    lines = (KEPT / "builds").read_text().splitlines() if (KEPT / "builds").exists() else []
    builds = [arguments for arguments in map(json.loads, lines) if name in arguments]
    if not builds:
        sys.exit("No such image")
    options = dict(word.split("=", 1) for word in builds[-1] if "=" in word)
    config = {"User": "1000", "WorkingDir": "/inference", "Cmd": ["python", "main.py"]}
    return {
        "Architecture": options.get("--platform", "linux/amd64").removeprefix("linux/"),
        "Config": config | {"Labels": dict([options["--label"].split("=")])},
    }


def run(arguments):
    if arguments[-1] != "main.py":
        return
    (KEPT / "run.json").write_text(json.dumps(arguments))
    volumes = [word.removeprefix("--volume=").split(":") for word in arguments if "--vol" in word]
    mounts = {target: Path(source) for source, target, _ in volumes}
    data = mounts["/inference/data"]
    # Rootless, only the container's root is the owner of the host user's files.
    stranger = MODE == "rootless" and "--user=0:0" not in arguments
    for path in (data, *data.rglob("*")):
        if stranger and not path.stat().st_mode & 0o004:
            sys.exit(f"PermissionError: {path.name}")
    shutil.copyfile(data / "submission_format.csv", mounts["/inference"] / "submission.csv")


command, *rest = sys.argv[1:]
if MODE == "down":
    sys.exit("Cannot connect to the Docker daemon")
elif command == "info":
    print(json.dumps(["name=seccomp", *(["name=rootless"] if MODE == "rootless" else [])]))
elif command == "image":
    print(json.dumps([inspect(rest[-1])]))
else:
    {"build": build, "run": run}[command](rest)

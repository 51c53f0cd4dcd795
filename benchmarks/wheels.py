"""Checks that an install needs no compiler on any supported platform. It installs nothing.

    make test-wheels

pip takes a package's newest version even if that has no wheel. So the versions are chosen first,
and then each must have a wheel.
"""

import itertools
import os
import subprocess
import sys

PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin")
PYTHONS = ("3.11", "3.12", "3.13")
VERSIONS = {"newest": [], "pinned": ["--constraint", "constraints.txt"]}
PROJECT = ["pyproject.toml", "--extra", "text", "--extra", "optuna-dashboard"]


def resolve(platform, python, arguments, requirements=None):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", *arguments]
    command += ["--python-platform", platform, "--python-version", python]
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(
        command, input=requirements, capture_output=True, text=True, env=environment, check=True
    ).stdout


def main():
    failed = False
    for platform, python, versions in itertools.product(PLATFORMS, PYTHONS, VERSIONS):
        try:
            chosen = resolve(platform, python, [*PROJECT, *VERSIONS[versions]])
            resolve(platform, python, ["-", "--only-binary", ":all:"], chosen)
            verdict = "ok"
        except subprocess.CalledProcessError as error:
            failed, verdict = True, " ".join(error.stderr.split())
        print(f"{platform}, Python {python}, {versions} versions: {verdict}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()

"""The files in docker/, as far as they can be checked with no Docker engine."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"
DOCKERFILE = (DOCKER / "Dockerfile").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, **options):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)


def program(name):
    found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    return found or pytest.skip(f"{name} is not installed")


def compose_config(*options, **variables):
    """Neither the developer's variables nor their docker/.env take part."""
    files = ["--file", DOCKER / "compose.yaml", "--env-file", os.devnull]
    command = [program("docker-compose"), *files, *options, "config", "--format", "json"]
    return run(*command, env={"PATH": os.environ["PATH"], **variables})


def services(*options, **variables):
    done = compose_config(*options, TUNER_TOKEN="secret", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def every():
    return services("--profile", "gpu")


def published(service):
    return [(port["host_ip"], port["target"]) for port in service.get("ports", [])]


def requirements(extras):
    return run(sys.executable, DOCKER / "requirements.py", extras)


def test_hadolint_finds_nothing():
    done = run(program("hadolint"), "--no-color", DOCKER / "Dockerfile")
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("variables", [{}, {"TUNER_TOKEN": ""}])
def test_compose_refuses_to_start_with_no_token(variables):
    done = compose_config(**variables)
    assert done.returncode != 0
    assert re.search("TUNER_TOKEN.*set it to a long random secret", done.stderr)


def test_every_service_gets_the_token_an_init_and_a_health_check(every):
    for service in every.values():
        assert service["environment"]["TUNER_TOKEN"] == "secret"
        assert service["command"][0] == "tuner"
        assert service["healthcheck"]["test"][0] == "CMD"
        assert service["init"]


def test_only_the_gpu_profile_needs_a_gpu(every):
    assert set(services()) == {"server", "worker"}
    on_cuda = [name for name in every if every[name]["build"]["args"].get("DEVICE") == "cuda"]
    assert on_cuda == [name for name in every if "deploy" in every[name]] == ["gpu-worker"]


def test_ports_are_on_loopback_unless_asked_and_rays_head_has_none(every):
    assert published(every["server"]) == [("127.0.0.1", 8000), ("127.0.0.1", 8265)]
    opened = services(TUNER_BIND="0.0.0.0")
    assert published(opened["server"]) == [("0.0.0.0", 8000), ("0.0.0.0", 8265)]


@pytest.mark.parametrize("name", ["worker", "gpu-worker"])
def test_workers_can_be_scaled(every, name):
    assert not {"ports", "container_name", "hostname"} & set(every[name])


def test_cpus_are_detected_unless_given(every):
    assert every["worker"]["environment"].get("TUNER_CPUS") is None
    assert services(TUNER_CPUS="3")["worker"]["environment"]["TUNER_CPUS"] == "3"


def test_the_volume_is_where_the_server_writes(every):
    folder = re.findall(r"^WORKDIR (\S+)", DOCKERFILE, re.M)[-1] + "/sweeps"
    assert [volume["target"] for volume in every["server"]["volumes"]] == [folder]
    # A new volume takes its owner from the image's folder.
    assert re.search(rf"install -d -o tuner .*{folder} ", DOCKERFILE)


def test_the_dockerfile_knows_every_build_argument(every):
    given = {name for service in every.values() for name in service["build"]["args"]}
    assert given <= set(re.findall(r"^ARG (\w+)", DOCKERFILE, re.M))


@pytest.mark.parametrize(("status", "healthy"), [(200, True), (503, False)])
def test_the_servers_health_check_follows_the_status(every, status, healthy):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/health" else 404)
            self.end_headers()

    _, _python, *arguments = every["server"]["healthcheck"]["test"]
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        port = str(server.server_port)
        done = run(sys.executable, *(word.replace("8000", port) for word in arguments))
    assert (done.returncode == 0, done.stderr) == (healthy, "")


def test_the_build_context_has_every_package():
    patterns = PYPROJECT["tool"]["setuptools"]["packages"]["find"]["include"]
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert {"!" + pattern.rstrip("*") for pattern in patterns} <= set(lines)


def test_extras_are_installed_only_when_named():
    project = PYPROJECT["project"]
    assert requirements("").stdout.splitlines() == project["dependencies"]
    extras = project["optional-dependencies"]
    expected = project["dependencies"] + extras["text"] + extras["optuna-dashboard"]
    assert requirements("text, optuna-dashboard").stdout.splitlines() == expected


def test_an_unknown_extra_stops_the_build():
    done = requirements("txet")
    assert done.returncode == 1
    assert done.stderr.startswith("EXTRAS: pyproject.toml has no extra 'txet'. It has ")


def test_every_dependency_is_pinned():
    def names(text):
        return {canonicalize_name(Requirement(line).name) for line in text.splitlines()}

    assert names(requirements("text").stdout) <= names((ROOT / "constraints.txt").read_text())

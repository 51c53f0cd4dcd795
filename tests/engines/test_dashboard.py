"""A real `tuner sweep`, seen through Ray's dashboard and its Prometheus port."""

import contextlib
import json
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.reporting.browser import chromium

pytestmark = pytest.mark.ray

PATIENCE = 180
SWEEP = """
name: lantern
trainable: train.py:climb
metric: {name: height, goal: maximize}
method: grid
parameters:
  x: {values: [2, 5, 0, -1, 9]}
"""
CODE = """
import math, time
import tuner

def climb(config):
    x = config["x"]
    if x == 0:
        raise ValueError("no rope")
    tuner.report(height=x if x > 0 else math.nan)
    while x == 9:  # until the sweep is stopped
        time.sleep(1)
        tuner.report(height=x)
"""


@contextlib.contextmanager
def sweeping(folder):
    """Gives the dashboard's address and its token."""
    (folder / "sweep.yaml").write_text(SWEEP)
    (folder / "train.py").write_text(CODE)
    command = [sys.executable, "-m", "tuner", "sweep", "sweep.yaml", "--workers", "1"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            said = ""
            while not (found := re.search(r"Ray dashboard: (\S+)", said)):
                line = sweep.stderr.readline()
                assert line, said
                said += line
            yield found[1], (Path.home() / ".ray" / "auth_token").read_text().strip()
        finally:
            sweep.terminate()
            sweep.communicate(timeout=PATIENCE)


def get(url, token):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read().decode()


def gauges(address, token):
    (group,) = json.loads(get(f"{address}/api/prometheus/sd", token))
    node = group["targets"][0]  # then come the autoscaler and the dashboard
    return {
        (name, labels.get("outcome") or labels["metric"]): value
        for family in text_string_to_metric_families(get(f"http://{node}/metrics", token))
        for name, labels, value, *_ in family.samples
        if labels.get("sweep") == "lantern"
    }


def tasks(address, token):
    """What the job's bar counts: for each name, the tasks in each state."""
    answer = json.loads(get(f"{address}/api/v0/tasks/summarize", token))["data"]["result"]
    summary = answer["result"]["node_id_to_summary"]["cluster"]["summary"]
    return {name: one["state_counts"] for name, one in summary.items()}


def reserved(address, token):
    """The resources that the workers' placement groups hold."""
    answer = json.loads(get(f"{address}/api/v0/placement_groups?detail=1", token))["data"]["result"]
    return [bundle["unit_resources"] for group in answer["result"] for bundle in group["bundles"]]


def log_in(browser, address, token):
    page = browser.new_page(viewport={"width": 1500, "height": 950})
    page.set_default_timeout(PATIENCE * 1000)
    page.route(lambda url: not url.startswith(address), lambda route: route.abort())
    page.goto(address)
    page.get_by_role("dialog").locator("input").fill(token)
    page.get_by_role("dialog").get_by_role("button", name="Submit").click()
    page.get_by_role("dialog").wait_for(state="hidden")
    return page


def test_a_user_finds_the_sweep_its_workers_their_logs_and_its_gauges(tmp_path, cluster):
    # `cluster` is another Ray on the same machine, which must not get in the way.
    counts = {"complete": 2, "pruned": 0, "diverged": 1, "failed": 1, "running": 1}
    expected = {("ray_tuner_trials", outcome): count for outcome, count in counts.items()}
    expected["ray_tuner_best_value", "height"] = 5
    with chromium() as browser, sweeping(tmp_path) as (address, token):
        deadline = time.monotonic() + PATIENCE
        while (found := gauges(address, token)) != expected and time.monotonic() < deadline:
            time.sleep(2)
        assert found == expected
        while tasks(address, token).get("trial") != {"FINISHED": 4, "RUNNING": 1}:
            assert time.monotonic() < deadline
            time.sleep(2)
        assert not any(name.startswith("Mailbox") for name in tasks(address, token))
        assert reserved(address, token) == [{"CPU": 1}]

        page = log_in(browser, address, token)
        page.get_by_role("link", name="Jobs", exact=True).click()
        page.get_by_role("row").filter(has_text="RUNNING").get_by_text("lantern").wait_for()
        page.get_by_role("link", name="Actors", exact=True).click()
        worker = page.get_by_role("row").filter(has_text="sweep lantern")
        for fact in ("climb", "ALIVE"):
            worker.get_by_text(fact, exact=True).wait_for()
        worker.get_by_role("link").first.click()
        page.get_by_text("ValueError: no rope").first.wait_for()
        page.get_by_role("tab", name="stdout").click()
        page.get_by_text("trial 1 complete: 5").wait_for()
        page.get_by_text(re.compile(r"trial 4 at pass \d+: height 9")).first.wait_for()

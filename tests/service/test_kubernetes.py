"""docker/rayjob.yaml, as far as it can be checked with no Kubernetes."""

import json
import shlex
from pathlib import Path

import jsonschema
import pytest
from kubernetes_validate import ValidationError, validate
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
CLAIM, JOB = YAML(typ="safe").load_all(ROOT / "docker/rayjob.yaml")
CLUSTER = JOB["spec"]["rayClusterSpec"]
KUBERNETES = "1.33"
TEXT, COUNT, FLAG = {"type": "string"}, {"type": "integer", "minimum": 0}, {"type": "boolean"}


def closed(**fields):
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


# No package carries KubeRay's definition of a RayJob. This restates, from its API types for
# ray.io/v1, the fields that the job uses.
GROUP = {
    "rayStartParams": {"type": "object", "additionalProperties": TEXT},
    "template": {"type": "object"},
}
WORKERS = closed(**GROUP, groupName=TEXT, replicas=COUNT, minReplicas=COUNT, maxReplicas=COUNT)
RAY_CLUSTER = closed(
    rayVersion=TEXT,
    authOptions=closed(mode={"enum": ["disabled", "token"]}),
    enableInTreeAutoscaling=FLAG,
    headGroupSpec=closed(**GROUP),
    workerGroupSpecs={"type": "array", "items": WORKERS},
)
RAY_JOB = closed(
    apiVersion={"const": "ray.io/v1"},
    kind={"const": "RayJob"},
    metadata=closed(name=TEXT),
    spec=closed(entrypoint=TEXT, shutdownAfterJobFinishes=FLAG, rayClusterSpec=RAY_CLUSTER),
)


def test_the_job_has_the_fields_and_types_of_a_rayjob():
    jsonschema.validate(JOB, RAY_JOB)


def as_template(group):
    return {"apiVersion": "v1", "kind": "PodTemplate", "template": group["template"]}


def test_the_claim_and_the_pods_follow_the_schema_of_kubernetes():
    head, workers = map(as_template, (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]))
    for resource in (CLAIM, head, workers):
        validate(resource, KUBERNETES, strict=True)
    misspelt = json.loads(json.dumps(head).replace("mountPath", "mountpath"))
    with pytest.raises(ValidationError):
        validate(misspelt, KUBERNETES, strict=True)


def test_the_job_runs_a_valid_sweep_into_its_volume_on_the_images_ray(command):
    assert f"ray=={CLUSTER['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    _, *words = shlex.split(JOB["spec"]["entrypoint"])
    (head,) = CLUSTER["headGroupSpec"]["template"]["spec"]["containers"]
    assert Path(words[words.index("--out") + 1]).parent == Path(
        head["volumeMounts"][0]["mountPath"]
    )
    assert command("check", words[1])[0] == 0

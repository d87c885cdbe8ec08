"""The manifests of examples/, which these tests use as their jobs."""

from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
KUBEFLOW = ("tfjob", "jaxjob", "xgboostjob", "paddlejob")  # these share a folder
KINDS = ("jobset", "pytorchjob", *KUBEFLOW, "trainjob", "mpijob", "rayjob", "raycluster")


def example(kind, file=None):
    """The objects of a file. By default that is the one with the job, which is the last."""
    (path,) = (EXAMPLES / ("kubeflow" if kind in KUBEFLOW else kind)).glob(file or f"?-{kind}.yaml")
    return list(yaml.safe_load_all(path.read_bytes()))


def ray_queue(gpus):
    """It covers the CPU and memory of the containers that controllers add."""
    objects = example("rayjob", "1-queue.yaml")
    objects[1]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = gpus
    return objects

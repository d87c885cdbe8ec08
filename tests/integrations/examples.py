"""The manifests of examples/, which these tests use as their jobs."""

from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
KINDS = ("jobset", "pytorchjob", "trainjob", "mpijob", "rayjob")


def example(kind, file=None):
    """The objects of a file. By default that is the one with the job, which is the last."""
    return list(yaml.safe_load_all((EXAMPLES / kind / (file or f"2-{kind}.yaml")).read_bytes()))

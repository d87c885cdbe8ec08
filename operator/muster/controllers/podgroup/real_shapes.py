"""A webhook may make Pods larger than their template. The Workload then asks for them as they really are."""

import orjson

from muster.api import labels
from muster.api.resources import WORKLOADS
from muster.cache.view import WorkloadView
from muster.controllers.dra.conversion import as_written
from muster.controllers.podgroup.members import Members
from muster.integrations.metadata import without_run_metadata
from muster.kube.writes import EventNote, Step, Verb, Write
from muster.parse.workloads import StoredWorkload

# Per PodSet and run. Members that differ from each other would otherwise take turns for ever.
MOST_LESSONS = 3


def learn_real_shapes(view: WorkloadView, roll: Members, workload: StoredWorkload) -> Step | None:
    """The changed spec makes the scheduler plan again: in place if it can, else from the start."""
    run = f"{view.status.generation}/"
    lessons = [entry for entry in workload.observed_in_run.split() if entry.startswith(run)]
    for part in roll.pod_sets:
        lesson, index = run + part.pod_set.name, view.request.pod_sets.index(part.pod_set)
        member = next((m for m in part.members if m.is_active and not part.is_planned(m)), None)
        if not member or not member.gated or view.request.fault or lessons.count(lesson) >= MOST_LESSONS:
            continue
        annotation = labels.OBSERVED_IN_RUN.replace("/", "~1")
        spec = without_run_metadata({"spec": as_written(orjson.loads(member.gated.spec), part.assignment.tier)})["spec"]
        operations = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": workload.version},
            {"op": "add", "path": f"/metadata/annotations/{annotation}", "value": " ".join([*lessons, lesson])},
            {"op": "replace", "path": f"/spec/podSets/{index}/template/spec", "value": spec},
        ]
        note = EventNote(
            "PodsDiffer", f"Pod {member.key.name} asks for more than its template, and is planned as it is"
        )
        return Step((Write(Verb.JSON, WORKLOADS, view.key, {"operations": operations}),), (note,))
    return None

"""Kubeflow's TrainJob, which wraps a JobSet.

Trainer makes a JobSet of a TrainJob and its runtime even while it is suspended, so the PodSets are read from that.
Trainer would undo a change to the JobSet, so the marks go in an entry of the TrainJob's `runtimePatches`.
"""

from dataclasses import replace

import orjson
from msgspec.structs import replace as replace_field

from muster.api import labels
from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations import kueue_labels
from muster.integrations.generic_job import Release
from muster.integrations.jobset import JOB_SETS, REPLICATED_TEMPLATES_CEL, progress_of, roles_of
from muster.integrations.kind import Children, DocsRow, JobKind
from muster.integrations.metadata import template_generation
from muster.integrations.paths import at, nested, put
from muster.integrations.reader import JobReader, controller_of, packed
from muster.integrations.templated import JobProgress, TemplatedJob, progress_by_conditions, templated_fields

TRAIN_JOBS = Resource("trainer.kubeflow.org", "v1alpha1", "trainjobs", "TrainJob", True)
MANAGER = labels.PREFIX + "gang"
_PATCHES = ("spec", "runtimePatches")
_JOBS = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
_POD = ("template", "spec", "template")


class TrainJobKind(JobKind):
    resource = TRAIN_JOBS
    controller = "trainer.kubeflow.org/trainjob-controller"
    templates_cel = (
        "SPEC.?runtimePatches.orValue([])"
        f".map(patch, patch.?trainingRuntimeSpec.?template.?spec.{REPLICATED_TEMPLATES_CEL})"
    )
    nested_metadata = ()
    docs = DocsRow("Those of its JobSet", late="As in its JobSet")
    annotations = (labels.GENERATION,)
    can_grow = False
    list_keys = ("manager",)
    makes_jobs = True
    wraps = JOB_SETS

    def read(self, obj: Json, reader: JobReader, children: Children) -> "TrainJob":
        job_set, patches = children.wrapped, at(obj, _PATCHES) or []
        if not patches and reader.annotations.get(labels.GENERATION) not in (None, "0"):
            reader.faults.append("spec.runtimePatches: it was dropped; Kubeflow Trainer must be a release that has it")
        if job_set and controller_of(job_set).get("uid") != obj["metadata"]["uid"]:
            job_set = None
        if job_set and kueue_labels.has_label(obj, kueue_labels.QUEUE_NAME):
            kueue_labels.copy_keys(JOB_SETS.kind, job_set)  # No webhook has seen the templates of its runtime.
        roles = roles_of(job_set, children.done, reader.faults) if job_set else []
        progress = progress_of(job_set) if job_set else JobProgress(False, True, None, None)
        outcome = progress_by_conditions(obj, "Complete", has_pods=False).outcome
        own = next((patch for patch in patches if patch.get("manager") == MANAGER), None)
        generation = template_generation(at(own, (*_JOBS, 0, *_POD)) or {}, reader.workload.name)
        fields = templated_fields(self, obj, reader, roles, replace(progress, outcome=outcome), generation)
        # The runtime's own marks and gates stay where they are: a patch is merged with them.
        bare = packed({"metadata": {}, "spec": {"schedulingGates": []}})
        fields["slots"] = tuple(replace_field(slot, own=bare) for slot in fields["slots"])
        no_job_set = "Kubeflow Trainer has not made its JobSet; see the TrainJob's Events and its runtime"
        return TrainJob(
            **fields,
            lacks="" if job_set else no_job_set,
            other_patches=packed([patch for patch in patches if patch is not own]),
            job_names=tuple(role.name for role in roles),
        )

    def rules_while_running(self) -> dict[str, str]:
        """Without numNodes it has its runtime's size, which the policy cannot know."""
        new, old = (f"{obj}.spec.?trainer.?numNodes" for obj in ("object", "oldObject"))
        return {
            f"{new} == {old} || ({new}.hasValue() && {new}.value() < {old}.orValue(0))": (
                "spec.trainer.numNodes: a running TrainJob cannot grow past its admission; "
                f"annotate it {labels.PAUSED}=true first"
            )
        }


class TrainJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    other_patches: bytes
    job_names: tuple[str, ...]

    def marking(self, release: Release | None) -> list[Json]:
        patches, run = orjson.loads(self.other_patches), ("metadata", "annotations", labels.GENERATION)
        if release:
            jobs = [
                {"name": name} | nested(_POD, self.marked(slot, release))
                for name, slot in zip(self.job_names, self.slots, strict=False)
            ]
            patches.append({"manager": MANAGER} | nested(_JOBS, jobs))
        return [put(_PATCHES, patches), put(run, str(release.generation if release else 0))]

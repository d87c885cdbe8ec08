"""KubeRay's RayJob. The head and the workers are made together, and the submitter once they are ready."""

from muster.api.duration import parse_time
from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations.generic_job import JobOutcome
from muster.integrations.kind import Children, DocsRow, JobKind
from muster.integrations.paths import at
from muster.integrations.reader import JobReader
from muster.integrations.templated import JobProgress, PodRole, TemplatedJob, templated_fields

RAY_JOBS = Resource("ray.io", "v1", "rayjobs", "RayJob", True)
RAY_CLUSTERS = Resource("ray.io", "v1", "rayclusters", "RayCluster", True)
_CLUSTER = ("spec", "rayClusterSpec")
# What KubeRay gives a submitter that has no template.
_SUBMITTER_RESOURCES = {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "200Mi"}}


class RayJobKind(JobKind):
    resource = RAY_JOBS
    controller = "ray.io/kuberay-operator"
    templates_cel = (
        "[dyn([SPEC.?rayClusterSpec.?headGroupSpec.?template.orValue({})]),"
        " dyn([SPEC.?submitterPodTemplate.orValue({})]),"
        " dyn(SPEC.?rayClusterSpec.?workerGroupSpecs.orValue([]).map(group, group.?template.orValue({})))]"
    )
    nested_metadata = (
        "spec.rayClusterSpec.headGroupSpec.template.metadata",
        "spec.rayClusterSpec.workerGroupSpecs[].template.metadata",
    )
    docs = DocsRow("`head`, each worker group, `submitter`", late="`submitter`")
    can_grow = False
    list_keys = ("groupName",)
    makes_jobs = True
    # A RayCluster makes a Job from its head's template, to clean Redis.
    intermediates = ((RAY_CLUSTERS, templates_cel.replace(".?rayClusterSpec", "")),)

    def read(self, obj: Json, reader: JobReader, children: Children) -> "RayJob":
        spec = obj.get("spec") or {}
        cluster = spec.get("rayClusterSpec") or {}
        if spec.get("clusterSelector") or not cluster:
            reader.faults.append("spec.rayClusterSpec: only a RayJob with a cluster of its own can be queued")
        if not spec.get("shutdownAfterJobFinishes"):
            reader.faults.append("spec.shutdownAfterJobFinishes: it must be true, or KubeRay will not suspend the job")
        if cluster.get("enableInTreeAutoscaling"):
            reader.faults.append("spec.rayClusterSpec.enableInTreeAutoscaling: a queued cluster has a fixed size")
        if spec.get("submissionMode") == "InteractiveMode":
            reader.faults.append("spec.submissionMode: KubeRay does not suspend a job that waits in InteractiveMode")
        head = at(cluster, ("headGroupSpec", "template")) or {}
        roles = [PodRole("head", (*_CLUSTER, "headGroupSpec", "template"), head, 1, _pod_labels("head", "headgroup"))]
        for index, group in enumerate(cluster.get("workerGroupSpecs") or ()):
            name, path = group["groupName"], (*_CLUSTER, "workerGroupSpecs", index, "template")
            roles.append(PodRole(name, path, group.get("template") or {}, _size(group), _pod_labels("worker", name)))
        if spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
            template = spec.get("submitterPodTemplate") or _default_submitter(head)
            roles.append(PodRole("submitter", ("spec", "submitterPodTemplate"), template, 1, {}, is_late=True))
        return RayJob(**templated_fields(self, obj, reader, roles, _progress(obj.get("status") or {})))


class RayJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    def failed_status(self, reason: str, message: str, time: str) -> Json:
        return {"jobDeploymentStatus": "Failed", "reason": reason, "message": message, "endTime": time}


def _pod_labels(node_type: str, group: str) -> dict[str, str]:
    return {"ray.io/is-ray-node": "yes", "ray.io/node-type": node_type, "ray.io/group": group}


def _size(group: Json) -> int:
    least = int(group.get("minReplicas", 0))
    replicas = max(least, min(int(group.get("replicas", least)), int(group.get("maxReplicas", 2**31 - 1))))
    return 0 if group.get("suspend") else int(replicas * group.get("numOfHosts", 1))


def _default_submitter(head: Json) -> Json:
    image = at(head, ("spec", "containers", 0, "image")) or ""
    container = {"name": "ray-job-submitter", "image": image, "resources": _SUBMITTER_RESOURCES}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def _progress(status: Json) -> JobProgress:
    stage = status.get("jobDeploymentStatus", "")
    has_ended = stage in ("Complete", "Failed", "ValidationFailed")
    has_succeeded = stage == "Complete" and status.get("jobStatus") == "SUCCEEDED"
    return JobProgress(
        has_pods=stage not in ("", "Suspended") and not has_ended,
        knows_suspension=stage == "Suspended",
        started=parse_time(status["startTime"]) if stage not in ("", "Suspended") and status.get("startTime") else None,
        outcome=JobOutcome(has_succeeded, status.get("message", "")) if has_ended else None,
    )

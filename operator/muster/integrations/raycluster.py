"""KubeRay's RayCluster: a head and groups of workers, which Ray's autoscaler resizes by patching their `replicas`."""

from dataclasses import replace

from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations.generic_job import Release
from muster.integrations.kind import Children, DocsRow, JobKind
from muster.integrations.metadata import template_generation
from muster.integrations.paths import Path, at, put
from muster.integrations.reader import JobReader
from muster.integrations.templated import PodRole, TemplatedJob, progress_by_conditions, templated_fields

RAY_CLUSTERS = Resource("ray.io", "v1", "rayclusters", "RayCluster", True)
RAY_SERVICES = Resource("ray.io", "v1", "rayservices", "RayService", True)
_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}  # The requests are the same.
_AWAIT_HEAD = {"limits": {"cpu": "200m", "memory": "256Mi"}}


def group_templates_cel(cluster: str) -> str:
    """The entries of a `templates_cel`, for the RayCluster spec at that CEL path."""
    return (
        f"dyn([{cluster}.?headGroupSpec.?template.orValue({{}})]),"
        f" dyn({cluster}.?workerGroupSpecs.orValue([]).map(group, group.?template.orValue({{}})))"
    )


class RayClusterKind(JobKind):
    resource = RAY_CLUSTERS
    controller = "ray.io/kuberay-operator"
    # KubeRay replaces the labels and the spec of a RayService's cluster, so that is left to it.
    intermediates = ((RAY_SERVICES, f"[{group_templates_cel('SPEC.?rayClusterConfig')}]"),)
    templates_cel = f"[{group_templates_cel('SPEC')}]"
    nested_metadata = ("spec.headGroupSpec.template.metadata", "spec.workerGroupSpecs[].template.metadata")
    docs = DocsRow("`head`, each worker group")
    list_keys = ("groupName",)
    spared_if = "RayClusterProvisioned"
    makes_jobs = True  # one from its head's template, to clean Redis

    def read(self, obj: Json, reader: JobReader, children: Children) -> "RayCluster":
        spec = obj.get("spec") or {}
        groups = spec.get("workerGroupSpecs") or []
        head, *workers = roles_of(spec, ("spec",))
        restarts = bool(self.is_suspended(obj) and template_generation(head.template, reader.workload.name))
        resets = []
        for index, (role, group) in enumerate(zip(workers, groups, strict=True)):
            if role.step:
                least = group.get("minReplicas", 0)
                count = size_of(group | {"replicas": least}) if restarts else role.count
                workers[index] = replace(role, count=count, least=max(1, least) * role.step)
                resets += [(index, least)] if count != role.count else []
        holding = {each["type"] for each in at(obj, ("status", "conditions")) or () if each["status"] == "True"}
        has_pods = bool(obj.get("status")) and "RayClusterSuspended" not in holding
        progress = progress_by_conditions(obj, "", has_pods=has_pods, suspended="RayClusterSuspended")
        fields = templated_fields(self, obj, reader, [head, *workers], progress)
        return RayCluster(**fields, resets=tuple(resets))

    def rules_while_running(self) -> dict[str, str]:
        """No webhook sees a RayJob's cluster, and the checks have seen only the RayJob."""
        is_part = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'RayJob')"
        parts = (self.templates_cel, "SPEC.?enableInTreeAutoscaling", "SPEC.?autoscalerOptions")
        is_same = " && ".join(
            " == ".join(p.replace("SPEC", f"{o}.spec") for o in ("object", "oldObject")) for p in parts
        )
        return {
            f"!{is_part} || ({is_same}) || variables.clusterWide": (
                "spec: the cluster of a queued RayJob can be resized, but keeps its groups, templates and autoscaler"
            )
        }


class RayCluster(TemplatedJob, frozen=True, gc=False, kw_only=True):
    # (index of a group, its minReplicas): what the autoscaler had grown it for is lost with the last run's head.
    resets: tuple[tuple[int, int], ...]

    def marking(self, release: Release | None) -> list[Json]:
        resets = (put(("spec", "workerGroupSpecs", index, "replicas"), least) for index, least in self.resets)
        return [*TemplatedJob.marking(self, release), *resets]


def roles_of(cluster: Json, path: Path) -> list[PodRole]:
    """The head, and then each worker group, of the RayCluster spec at `path`.

    With autoscaling, KubeRay's own containers are foreseen: what is learnt from Pods is forgotten at each new size.
    """
    autoscales = cluster.get("enableInTreeAutoscaling")
    template = at(cluster, ("headGroupSpec", "template")) or {}
    head = PodRole("head", (*path, "headGroupSpec", "template"), template, 1, _pod_labels("head", "headgroup"))
    if autoscales:
        options = cluster.get("autoscalerOptions") or {}
        given = {field: options[field] for field in ("image", "resources", "env", "envFrom") if field in options}
        head = replace(head, added={"containers": [container("autoscaler", template, _AUTOSCALER) | given]})
    roles = [head]
    for index, group in enumerate(cluster.get("workerGroupSpecs") or ()):
        name, template, hosts = group["groupName"], group.get("template") or {}, max(1, group.get("numOfHosts", 1))
        where = (*path, "workerGroupSpecs", index, "template")
        role = PodRole(name, where, template, size_of(group), _pod_labels("worker", name))
        role = replace(role, pods_per_job=hosts) if hosts > 1 else role
        added = {"initContainers": [container("wait-gcs-ready", template, _AWAIT_HEAD)]}
        roles.append(replace(role, step=hosts, added=added) if autoscales else role)
    return roles


def size_of(group: Json) -> int:
    least = int(group.get("minReplicas", 0))
    replicas = max(least, min(int(group.get("replicas", least)), int(group.get("maxReplicas", 2**31 - 1))))
    return 0 if group.get("suspend") else int(replicas * group.get("numOfHosts", 1))


def container(name: str, template: Json, resources: Json) -> Json:
    """One of KubeRay's own, which has the image of Ray's container in the template."""
    return {"name": name, "image": at(template, ("spec", "containers", 0, "image")) or "", "resources": resources}


def _pod_labels(node_type: str, group: str) -> dict[str, str]:
    return {"ray.io/is-ray-node": "yes", "ray.io/node-type": node_type, "ray.io/group": group}

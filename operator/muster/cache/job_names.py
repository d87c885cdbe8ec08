"""What a job is called in reports and in the journal. A job that is made of Pods may have no object to lend a name."""

from itertools import chain
from typing import NamedTuple

from muster.api.resources import LEADER_WORKER_SETS, PODS
from muster.api.wire import Key
from muster.cache.objects import Cache
from muster.integrations.plain_pods import PlainGroup

GROUP = "Group"  # the Pods that share a pod-group-name, or one replica of a LeaderWorkerSet
NAMED_GROUP_WORKLOADS = f"{PODS.plural}-"  # how their names begin


class JobName(NamedTuple):
    kind: str
    name: str
    of: "JobName | None" = None  # what it is a replica of

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}" + (f" of {self.of}" if self.of else "")

    @property
    def reference(self) -> str:
        """As `muster explain` takes it."""
        return f"{self.kind.lower()}/{self.name}"


def parse_job_name(text: str) -> JobName:
    own, _, of = text.partition(" of ")
    kind, _, name = own.partition("/")
    return JobName(kind, name, parse_job_name(of) if of else None)


def job_name(cache: Cache, workload: Key, owner: JobName | None = None) -> JobName | None:
    """`owner` is the Workload's controller, and is used if the cache does not have the job."""
    if job := cache.jobs.get(workload):
        owner = JobName(job.resource.kind, job.key.name)
    if not owner or owner.kind not in (PODS.kind, LEADER_WORKER_SETS.kind):
        return owner
    members = chain(job.gated_members if isinstance(job, PlainGroup) else (), cache.members_of(workload))
    pod = next(filter(None, (cache.plain.pods.get(member.key) for member in members)), None)
    stem = workload.name.partition("-")[2].rpartition("-")[0]  # a long name is cut short there
    if owner.kind == LEADER_WORKER_SETS.kind:
        return JobName(GROUP, f"{owner.name}-{pod.group.replica}" if pod else stem, owner)
    if workload.name.startswith(NAMED_GROUP_WORKLOADS):
        return JobName(GROUP, pod.group.key.name if pod else stem)
    return owner._replace(of=JobName(pod.owner[0].kind, pod.owner[1].name)) if pod and pod.owner else owner

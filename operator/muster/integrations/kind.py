"""The interface of a kind of job. The chart's RBAC, webhook rules and admission policies are generated from it."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from muster.api.pod_group import OnMemberFailure
from muster.api.resources import Resource
from muster.api.wire import Json, Key
from muster.integrations.generic_job import GenericJob
from muster.integrations.paths import at
from muster.integrations.reader import JobReader


class Children(NamedTuple):
    """What is known of the objects that a job's controller has made for it."""

    wrapped: Json | None = None  # see `JobKind.child`
    done: Mapping[str, int] = {}  # by role: the Pods that its child Jobs will not make again


class DocsRow(NamedTuple):
    """The cells of docs/job-kinds.md that cannot be derived, in Markdown."""

    pod_sets: str
    late: str = ""
    title: str = ""  # by default, the kind and its version
    example: str = ""  # a folder in examples/; by default, the kind in lower case


class JobKind:
    """A kind sets the first five attributes and implements `read`. The rest have defaults that suit most kinds."""

    resource: ClassVar[Resource]
    controller: ClassVar[str]  # the `managedBy` of its own controller, which leaves a job with any other value alone
    # CEL for a list of lists of its Pod templates, in which SPEC stands for its spec. The outer list has no order.
    templates_cel: ClassVar[str]
    # Where a queue label may be put by mistake. [] is each entry of a list, and {} each value of a map.
    nested_metadata: ClassVar[tuple[str, ...]]
    docs: ClassVar[DocsRow]

    suspend_path: ClassVar[tuple[str, ...]] = ("spec", "suspend")
    annotations: ClassVar[tuple[str, ...]] = ()  # under muster.dev/, besides those that every kind takes
    on_member_failure: ClassVar[OnMemberFailure] = OnMemberFailure.RESTART_MEMBER  # unless the job says otherwise
    can_grow: ClassVar[bool] = True  # its controller passes a larger size on to a job that runs
    list_keys: ClassVar[tuple[str, ...]] = ()  # what names an entry of a list that holds templates, if not `name`

    # A job with this condition that Muster has not started is left running: an older Muster ignored its label.
    spared_if: ClassVar[str] = ""

    makes_jobs: ClassVar[bool] = False  # of a kind that Muster queues; those are parts of it, and never queued
    child_role_label: ClassVar[str] = ""  # names the role of a child Job that outlives a run; see `Children.done`
    # Its PodSets are read from a child of this kind that has its name, so a manifest alone does not show its size.
    wraps: ClassVar[Resource | None] = None
    # Kinds that are never queued, and whose templates become those of one like it. Each comes with its `templates_cel`.
    intermediates: ClassVar[tuple[tuple[Resource, str], ...]] = ()

    @property
    def child(self) -> Resource | None:
        """The kind of the child that `read` is given. `child_key` says which one."""
        return self.wraps

    def child_key(self, key: Key, job: Json) -> Key:
        return key

    def read(self, obj: Json, reader: JobReader, children: Children) -> GenericJob:
        """Adds to `reader.faults` whatever keeps the job from being queued."""
        raise NotImplementedError

    def batch_job_specs(self, obj: Json) -> dict[str, Json]:
        """The specs of batch/v1 Jobs in it, by field. The webhook looks at their `podFailurePolicy`."""
        return {}

    def keep_on_reapply(self, old: Json, new: Json) -> None:
        """Puts back into `new` what Muster has changed, other than its labels, annotations, gate and suspension."""

    def rules_while_running(self) -> dict[str, str]:
        """CEL that the admission policy requires of an update to a running job, each with the message that refuses."""
        return {}

    def is_suspended(self, job: Json) -> bool:
        return at(job, self.suspend_path) is True

    def set_suspended(self, job: Json, suspended: bool) -> None:
        *parents, field = self.suspend_path
        for parent in parents:
            job[parent] = job.get(parent) or {}
            job = job[parent]
        job[field] = suspended

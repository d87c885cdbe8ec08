"""Mutators for new objects: they suspend a queued job, gate a PodGroup's Pod, and convert a canary's GPU requests."""

from muster.api import labels
from muster.api.resources import GROUP, POD_GROUPS
from muster.api.wire import BadInputError
from muster.cache.device_policy import convert_pod
from muster.webhooks.review import Review


def default_queue(review: Review) -> None:
    is_new = review.old is None and (review.job_kind or review.creates(GROUP, POD_GROUPS.kind))
    queue = review.namespace_labels.get(labels.DEFAULT_QUEUE)
    if is_new and queue and labels.QUEUE_NAME not in review.labels:
        review.mark("labels", labels.QUEUE_NAME, queue)


def hold_new_job(review: Review) -> None:
    if review.old is None and review.job_kind and labels.QUEUE_NAME in review.labels:
        review.job_kind.set_suspended(review.obj, True)


def gate_member(review: Review) -> None:
    if not review.creates("", "Pod") or labels.POD_GROUP not in review.labels:
        return
    spec = review.obj["spec"]
    if spec.get("nodeName"):
        raise BadInputError("spec.nodeName: Muster chooses the node of a group's member; use a nodeSelector instead")
    gates = spec.get("schedulingGates") or []
    if {"name": labels.GATE} not in gates:
        spec["schedulingGates"] = [*gates, {"name": labels.GATE}]


def join_native_group(review: Review) -> None:
    """The field can be set only at a Pod's birth, and not on the template of a Job that exists."""
    if review.creates("", "Pod") and (group := review.annotations.get(labels.NATIVE_GROUP)):
        review.obj["spec"]["schedulingGroup"] = {"podGroupName": group}


def claim_devices(review: Review) -> None:
    """A canary's template says that its Pods are converted, so a replica with a stale cache need not know."""
    resource, workload = review.annotations.get(labels.CLAIMS_FOR), review.annotations.get(labels.WORKLOAD)
    if resource and workload and review.creates("", "Pod"):
        convert_pod(review.obj["spec"], resource, workload)

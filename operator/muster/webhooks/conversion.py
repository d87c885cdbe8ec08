"""Rewrites a canary's Pods. Their template says so, which spares a replica with a stale cache from having to know."""

from muster.api import labels
from muster.controllers.dra.conversion import convert_pod
from muster.webhooks.review import Review


def claim_devices(review: Review) -> None:
    resource, workload = review.annotations.get(labels.CLAIMS_FOR), review.annotations.get(labels.WORKLOAD)
    if resource and workload and review.creates("", "Pod"):
        convert_pod(review.obj["spec"], resource, workload)

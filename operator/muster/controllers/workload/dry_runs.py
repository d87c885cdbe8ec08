"""Creates a pending job's Pods with dryRun, before anybody is evicted for it and before it is Rejected.

`preemption_guard.py` says when to ask, and what follows from the answer.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import orjson

from muster.api.caching import BoundedDict
from muster.api.quantity import amount
from muster.api.resources import PODS, RESOURCE_QUOTAS
from muster.api.wire import Json
from muster.cache.view import DryRun, WorkloadView
from muster.integrations.generic_job import GenericJob
from muster.kube.client import Client
from muster.kube.errors import ApiError
from muster.scheduler.placement.node_fit import needs_of
from muster.scheduler.placement.values import NOT_READY_TAINTS, POD_SLOTS, Amounts

KEPT_SECONDS = 60.0  # for which a template's answer is used again
FRESH_SECONDS = 4.0  # the same, if it is a refusal, or is to be ground for evicting
MOST_ANSWERS = 4096
LONGEST_REFUSAL = 1024
_NAME = "muster-dry-run"
_RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
_OVER_QUOTA = "exceeded quota"
_JOB_LABELS = ("controller-uid", "job-name", "jobset-name")  # with any prefix, they tell like jobs apart


class _Answer(NamedTuple):
    at: float
    spec: bytes = b""
    refusal: str = ""


class DryRuns:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers = BoundedDict[bytes, _Answer](MOST_ANSWERS)
        self._asking: dict[bytes, asyncio.Future[_Answer]] = {}

    async def specs(self, job: GenericJob) -> dict[str, Json]:
        """The spec that each PodSet's Pods would have, where the server accepts them."""
        return _specs(await self._answers_for(job, afresh=False))

    async def make(self, view: WorkloadView, *, afresh: bool) -> tuple[DryRun, dict[str, Json]]:
        """Also returns the `specs`."""
        assert view.job
        by_pod_set = await self._answers_for(view.job, afresh=afresh)
        answers = by_pod_set.values()
        namespace = view.key.namespace
        listed = await self._recent(namespace.encode(), partial(self._list_quotas, namespace), afresh=True)
        refusals = [answer.refusal for answer in (*answers, listed) if answer.refusal]
        quotas = orjson.loads(listed.spec or b"[]")
        # Evictions in its own namespace may free that quota.
        lacks = _lacking(view, quotas) or (((POD_SLOTS, 1),) if any(_OVER_QUOTA in r for r in refusals) else ())
        refusal = next((refusal for refusal in refusals if _OVER_QUOTA not in refusal), "")
        limits = orjson.dumps([bool(refusal), [quota["spec"] for quota in quotas]], option=orjson.OPT_SORT_KEYS)
        at = min((answer.at for answer in answers), default=time.time())
        digest = blake2b(limits, digest_size=8).digest()
        return DryRun(view.request.source, at, refusal, lacks, digest, not refusals), _specs(by_pod_set)

    async def _answers_for(self, job: GenericJob, *, afresh: bool) -> dict[str, _Answer]:
        pod_sets = [pod_set for pod_set in orjson.loads(job.spec_json)["podSets"] if pod_set["count"]]
        return {each["name"]: await self._answer(job, each["template"], afresh=afresh) for each in pod_sets}

    async def _answer(self, job: GenericJob, template: Json, *, afresh: bool) -> _Answer:
        metadata, spec = template.get("metadata") or {}, orjson.dumps(template["spec"])
        labels = metadata.get("labels") or {}
        if b"atchLabelKeys" not in spec:  # The server would copy the values of those into the spec.
            labels = {key: value for key, value in labels.items() if not key.endswith(_JOB_LABELS)}
        key = blake2b(orjson.dumps([job.key.namespace, labels, metadata.get("annotations")]) + spec).digest()
        return await self._recent(key, partial(self._ask, job, template), afresh=afresh)

    async def _recent(self, key: bytes, ask: Callable[[], Awaitable[_Answer]], *, afresh: bool) -> _Answer:
        """While a preemptor waits for an answer, others take the room that it has a right to."""
        known = self._answers.get(key)
        if known and time.time() - known.at < (FRESH_SECONDS if afresh or known.refusal else KEPT_SECONDS):
            return known
        if key not in self._asking:
            self._asking[key] = asyncio.ensure_future(ask())
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        answer = self._answers[key] = await self._asking[key]
        return answer

    async def _list_quotas(self, namespace: str) -> _Answer:
        try:
            return _Answer(time.time(), orjson.dumps(await self._client.list(RESOURCE_QUOTAS, namespace)))
        except ApiError as error:
            return _Answer(time.time(), refusal=str(error))

    async def _ask(self, job: GenericJob, template: Json) -> _Answer:
        owned = {"namespace": job.key.namespace, "ownerReferences": [job.reference | {"controller": True}]}
        metadata = (template.get("metadata") or {}) | owned
        try:
            return _Answer(time.time(), orjson.dumps(await self._create(metadata, template["spec"])))
        except ApiError as error:
            refusal = str(error)[:LONGEST_REFUSAL]
        spec = await self._with_tolerations(template["spec"]) if _OVER_QUOTA in refusal else b""
        return _Answer(time.time(), spec, refusal)

    async def _with_tolerations(self, spec: Json) -> bytes:
        """A full ResourceQuota hides the answer. Which tolerations its resources bring can be asked elsewhere."""
        resources = [container.get("resources") or {} for container in spec["containers"]]
        limits = {name: limit for each in resources for name, limit in (each.get("limits") or {}).items()}
        container = {"name": "main", "image": "none", "resources": {"limits": limits}, "securityContext": _RESTRICTED}
        try:
            probe = await self._create({}, {"containers": [container]})
        except ApiError:
            return b""
        own = spec.get("tolerations") or []
        return orjson.dumps(spec | {"tolerations": own + [each for each in probe["tolerations"] if each not in own]})

    async def _create(self, metadata: Json, spec: Json) -> Json:
        pod = {"apiVersion": PODS.api_version, "kind": PODS.kind, "metadata": metadata | {"name": _NAME}, "spec": spec}
        real: Json = (await self._client.create(PODS, pod, dry_run=True))["spec"]
        own = spec.get("tolerations") or ()
        # Every Pod is given these, and they let it onto no node.
        kept = [each for each in real.get("tolerations", ()) if each in own or not _is_default(each)]
        return real | {"tolerations": kept}


def _specs(answers: dict[str, _Answer]) -> dict[str, Json]:
    return {name: orjson.loads(answer.spec) for name, answer in answers.items() if answer.spec}


def _is_default(toleration: Json) -> bool:
    return toleration.get("key") in NOT_READY_TAINTS and toleration.get("effect") == "NoExecute"


def _lacking(view: WorkloadView, quotas: list[Json]) -> Amounts:
    """What the whole gang needs beyond what the quotas have left. A dry run tries only one Pod."""
    needed = Counter[str]()
    for pod_set in view.request.pod_sets:
        needed.update({resource: pod_set.least * each for resource, each in needs_of(pod_set.shape.demand)})
    lacks = Counter[str]()
    for quota in quotas:
        status, is_scoped = quota.get("status") or {}, quota["spec"].get("scopes") or quota["spec"].get("scopeSelector")
        for name, hard in () if is_scoped else (status.get("hard") or {}).items():
            if (resource := name.removeprefix("requests.").removeprefix("count/")) in needed:
                left = amount(resource, hard) - amount(resource, (status.get("used") or {}).get(name, 0))
                lacks[resource] = max(lacks[resource], needed[resource] - left)
    return tuple(sorted((+lacks).items()))

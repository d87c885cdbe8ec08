"""Reconciles DevicePolicies: writes each one's status, and keeps its ControllerRevisions."""

import logging
import time
from collections.abc import Mapping

from muster.api.conditions import with_condition
from muster.api.device_policy import Canary, CanaryPhase, CanaryStatus, DevicePolicyStatus, TierStatus, revision_for
from muster.api.resources import DEVICE_POLICIES
from muster.api.wire import Key
from muster.cache.device_policy import origin_of
from muster.cache.objects import Cache
from muster.cache.view import CanaryCohort
from muster.controllers.dra.canary import CanaryVerdict, Sample, next_canary
from muster.controllers.dra.controller import CANARY_ROLLED_BACK
from muster.controllers.dra.metrics import ADMISSIONS, DeviceCounts, forget_policy
from muster.controllers.writer import EventPoster, Writer
from muster.kube.client import Client
from muster.kube.queue import WorkQueue
from muster.kube.revisions import keep_revision
from muster.kube.writes import EventNote, replace_status
from muster.parse.device_policies import KnownPolicy, ParsedPolicy, convert
from muster.scheduler.cycle import Scheduler
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.dra.values import TierInfo

log = logging.getLogger(__name__)

ACTIVE, TIERS_USABLE, CANARY_RUNNING, POOLS_APART = "Active", "TiersUsable", "CanaryRunning", "PoolsApart"
MOST_NODES_TOLD = 5
COALESCE_SECONDS = 1.0
WAITERS_SECONDS = 5.0  # how often waits are held against maxStartDelay


class DevicePolicyReconciler:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        scheduler: Scheduler,
        counts: DeviceCounts,
        writer: Writer,
        poster: EventPoster,
    ) -> None:
        self._client, self._cache, self._scheduler, self._counts = client, cache, scheduler, counts
        self._writer, self._poster, self._policies = writer, poster, cache.devices.policies.by_name
        self._queue: WorkQueue[str] = WorkQueue("devicepolicies", self._reconcile, workers=2)
        self._history: dict[str, tuple[tuple[str, int], set[str]]] = {}  # the spec that was kept, and all that are
        self._is_leading = False
        self.serves_webhooks = False

    async def run(self) -> None:
        self._is_leading, self._counts.on_change = True, self._note_change
        for name in self._policies:
            self._queue.add(name)
        await self._queue.run()

    def note_policy(self, name: str) -> None:
        known = self._policies.get(name)
        if known and known.stored.status.observed_generation == known.stored.metadata.generation:
            self._note_change(name)
        elif self._is_leading:
            self._queue.add(name)

    def note_devices(self) -> None:
        for name in self._policies:
            self._note_change(name)

    def _note_change(self, name: str) -> None:
        if self._is_leading:
            self._queue.add_after(name, COALESCE_SECONDS)

    async def _reconcile(self, name: str, lazy: bool) -> None:
        known = self._policies.get(name)
        current = known.revision.origin.revision if known else ""
        for cohort in list(self._counts.unwritten):
            if cohort.policy == name and cohort.revision != current:
                del self._counts.unwritten[cohort]
        if not known:
            self._history.pop(name, None)
            forget_policy(name)
            return
        # The status goes first: a rollback must not wait for the history.
        await self._write_status(known)
        await self._keep_history(known)

    async def _write_status(self, known: KnownPolicy) -> None:
        policy, spec, now = known.stored, known.stored.spec, time.time()
        key = Key("", policy.metadata.name)
        inventory = self._scheduler.state.node_cache.inventory
        tiers = tuple(TierStatus(name=t.name, problem=inventory.fault(t) or None) for t in _probes(known.revision))
        unwritten = {cohort: dict(sums) for cohort, sums in self._counts.unwritten.items() if cohort.policy == key.name}
        canary = self._canary(known, spec.canary, tiers, unwritten, now) if spec.canary else None
        doubled = self._cache.devices.doubled(spec.driver, spec.canary.resource_name) if spec.canary else []
        status = next_status(known, tiers, canary, doubled, now)
        if status != policy.status:
            version = policy.metadata.resource_version or ""
            await self._writer.send(replace_status(DEVICE_POLICIES, key, version, status))
        for cohort, sums in unwritten.items():
            for field, amount in sums.items():
                self._counts.unwritten[cohort][field] -= amount
        if canary and canary.phase is CanaryPhase.ROLLED_BACK and known.phase is not CanaryPhase.ROLLED_BACK:
            note = EventNote(CANARY_ROLLED_BACK, canary.message, warning=True)
            self._poster.post(DEVICE_POLICIES, key, policy.metadata.uid or "", [note])
            log.warning("A canary was rolled back", extra={"policy": key.name, "reason": canary.reason})

    def _canary(
        self,
        known: KnownPolicy,
        canary: Canary,
        tiers: tuple[TierStatus, ...],
        unwritten: Mapping[CanaryCohort, Mapping[str, float]],
        now: float,
    ) -> CanaryStatus:
        origin = known.revision.origin

        def sample(devices: int, *, is_converted: bool) -> Sample:
            cohort = CanaryCohort(origin.policy, origin.revision, canary.resource_name, is_converted)
            own = [usage for usage in self._counts.by_workload.values() if usage.cohort == cohort]
            waits = [now - each.waiting_since for each in own if each.waiting_since is not None]
            return Sample(unwritten.get(cohort, {}), waits, sum(each.gpus for each in own), devices)

        converted = sample(pool_size(known.revision, self._scheduler.state.node_cache.inventory), is_converted=True)
        control = sample(sum(self._cache.devices.plugins[canary.resource_name].values()), is_converted=False)
        if converted.waits and canary.rollback.max_start_delay:
            self._queue.add_after(origin.policy, WAITERS_SECONDS)
        obstacle = None
        if not self.serves_webhooks:
            obstacle = CanaryVerdict("NoWebhook", "Pods are converted by a webhook, and the operator serves none")
        elif all(tier.problem for tier in tiers):
            obstacle = CanaryVerdict("NoUsableTier", "no tier can get a device, so all jobs stay on the device plugin")
        return next_canary(canary, known.stored.status.canary, origin.revision, converted, control, obstacle, now)

    async def _keep_history(self, known: KnownPolicy) -> None:
        name, limit = known.stored.metadata.name, known.stored.spec.revision_history_limit
        kept_for, before = self._history.get(name, (None, set[str]()))
        if kept_for == (wanted := (known.revision.origin.revision, limit)):
            return
        origins = (origin_of(workload.admission) for workload in self._cache.workloads.values())
        in_use = {origin.revision for origin in origins if origin}
        newest = revision_for(known.stored, self._client.namespace)
        kept = set(await keep_revision(self._client, newest, limit=limit, in_use=in_use))
        self._history[name] = wanted, kept
        for revision in before - kept:
            ADMISSIONS.remove_by_labels({"revision": revision})


def _probes(revision: ParsedPolicy) -> tuple[TierInfo, ...]:
    """Each tier, as it is for a Pod that asks for one device."""
    return convert(revision, "", (1,), ())


def pool_size(revision: ParsedPolicy, inventory: Inventory) -> int:
    """How many devices some tier may use."""
    claims = tuple(claim for tier in _probes(revision) if not inventory.fault(tier) for claim in tier.claims)
    index, total = inventory.index(claims), 0
    for node in inventory.pools.nodes():
        pattern, usable = index.pattern(inventory.pools.devices_on(node)), 0
        for claim in claims:
            usable |= pattern.masks(claim.requests[0]).usable
        total += usable.bit_count()
    return total


def next_status(
    known: KnownPolicy, tiers: tuple[TierStatus, ...], canary: CanaryStatus | None, doubled: list[str], now: float
) -> DevicePolicyStatus:
    policy, revision = known.stored, known.revision.origin.revision
    problems = " | ".join(f"tier {tier.name} {tier.problem}" for tier in tiers if tier.problem)
    is_active = not all(tier.problem for tier in tiers)
    ready = True, "Ready", f"new runs get revision {revision}"
    wanted = {
        ACTIVE: ready if is_active else (False, "NoUsableTier", problems),
        TIERS_USABLE: (not problems, "NoMatchingDevice" if problems else "DevicesFound", problems),
    }
    if canary and policy.spec.canary:
        wanted[CANARY_RUNNING] = canary.phase is CanaryPhase.RUNNING, canary.reason, canary.message
        names = ", ".join(doubled[:MOST_NODES_TOLD]) + (" and others" if len(doubled) > MOST_NODES_TOLD else "")
        words = f"no claim is planned on {names}, where a device plugin offers {policy.spec.canary.resource_name} too"
        wanted[POOLS_APART] = (False, "OfferedTwice", words) if doubled else (True, "OfferedOnce", "")
    conditions = tuple(condition for condition in policy.status.conditions if condition.type in wanted)
    for type, (holds, reason, message) in wanted.items():
        conditions = with_condition(conditions, type, holds, reason, message, now)
    return DevicePolicyStatus(
        observed_generation=policy.metadata.generation,
        conditions=conditions,
        active_revision=revision,
        tiers=tiers,
        canary=canary,
    )

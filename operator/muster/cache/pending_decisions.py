"""Keeps quota that a run has given up from being stored as another's before the smaller run is stored.

The scheduler reuses that quota at once. If that write came first and the operator then died, both would hold the quota.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from muster.api.wire import Key
from muster.cache.objects import Cache
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Admit, Commitment, Replan
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.workloads import AdmissionInfo, FlavorResource


class Shrinks:
    def __init__(self, cache: Cache, scheduler: Scheduler) -> None:
        self._cache, self._scheduler = cache, scheduler
        self._held_up: dict[Key, set[Key]] = {}  # by each run whose shrink is not stored, oldest first

    def __contains__(self, key: Key) -> bool:
        return key in self._held_up

    def note(self, commitment: Commitment) -> None:
        if isinstance(commitment, Replan) and self._given_up(commitment.key):
            self._held_up.setdefault(commitment.key, set())

    def holds_up(self, commitment: Commitment) -> bool:
        """Whether it may need what is not yet free on record. A run that shrinks waits only for earlier ones."""
        if not self._held_up or not isinstance(commitment, Admit | Replan):
            return False
        if not (account := self._account(commitment.admission)):
            return False
        wanted = Counter(commitment.admission.usage) - self._stored_use(commitment.key)
        givers = {key: given for key in self._in_tree_of(account) if (given := self._given_up(key))}
        unstored = sum(givers.values(), Counter[FlavorResource]())
        if all(account.free(meter) >= unstored[meter] for meter in wanted & unstored):
            return False
        earlier = list(takewhile(lambda key: key != commitment.key, givers))
        for key in earlier:
            self._held_up[key].add(commitment.key)
        return bool(earlier)

    def released_by(self, key: Key) -> set[Key]:
        """Those that waited for this run, if it has nothing left to give up."""
        return self._held_up.pop(key) if key in self and not self._given_up(key) else set()

    def _in_tree_of(self, account: QuotaAccount) -> Iterator[Key]:
        for key in self._held_up:
            theirs = self._account(self._decided(key))
            if theirs and theirs.root is account.root:
                yield key

    def _given_up(self, key: Key) -> Counter[FlavorResource]:
        """The most that is stored or will be on the way, beyond what the run ends with."""
        decided, memory = self._decided(key), self._cache.local_states.get(key)
        if not (decided and memory and memory.commitments):
            return Counter()
        most = self._stored_use(key)
        for commitment in memory.commitments:
            if isinstance(commitment, Admit | Replan):
                most |= Counter(commitment.admission.usage)
        return most - Counter(decided.usage)

    def _stored_use(self, key: Key) -> Counter[FlavorResource]:
        workload = self._cache.workloads.get(key)
        return Counter(workload.admission.usage if workload and workload.admission else {})

    def _decided(self, key: Key) -> AdmissionInfo | None:
        workload = self._scheduler.workloads.get(key)
        return workload.admission if workload else None

    def _account(self, admission: AdmissionInfo | None) -> QuotaAccount | None:
        return self._scheduler.state.catalog.accounts.get(admission.queue) if admission else None

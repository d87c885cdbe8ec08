"""Joins allocated claims to the Pods that use them, so that supposing a Pod gone frees its devices too."""

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.dra.books import Books
from muster.scheduler.dra.values import DeviceClaim, DeviceId, TierInfo
from muster.scheduler.workloads import PodInfo


class Tenure:
    """A claim that no known Pod uses holds its devices by itself."""

    def __init__(self, books: Books, pods: dict[str, PodInfo]) -> None:
        self._books, self._pods = books, pods
        self.claims: dict[Key, DeviceClaim] = {}
        self._by_pod: dict[str, set[Key]] = {}
        self._loose: dict[Key, DeviceClaim] = {}

    def set_claim(self, key: Key, claim: DeviceClaim | None) -> list[str]:
        """Returns the Pods that must be equipped again."""
        before = self.claims.pop(key, None)
        for uid in before.pods if before else ():
            self._by_pod[uid].discard(key)
            if not self._by_pod[uid]:
                del self._by_pod[uid]
        if claim:
            self.claims[key] = claim
            for uid in claim.pods:
                self._by_pod.setdefault(uid, set()).add(key)
        self._books.set_allocated(str(key), claim.node if claim else None)
        self._review(key)
        return sorted({uid for each in (before, claim) if each for uid in each.pods if uid in self._pods})

    def note_pod(self, uid: str) -> None:
        for key in self._by_pod.get(uid, ()):
            self._review(key)

    def equip(self, pod: PodInfo, tier: TierInfo | None) -> PodInfo:
        """The Pod with the devices that it holds, and with what it still wants of its tier."""
        occupant = pod.occupant
        if not (tier or occupant.tier or occupant.devices or pod.uid in self._by_pod):
            return pod
        claims = [self.claims[key] for key in self._by_pod.get(pod.uid, ())]
        served = {claim.entry for claim in claims} | {str(claim.key) for claim in claims}
        wanted = tuple(ask for ask in tier.claims if (ask.shared or ask.entry) not in served) if tier else ()
        devices = tuple(sorted(device for claim in claims for device in claim.devices))
        tier = replace(tier, claims=wanted) if tier and wanted else None
        return replace(pod, occupant=replace(occupant, tier=tier, devices=devices))

    def lingering(self) -> tuple[DeviceId, ...]:
        """Devices whose Pods are gone. Kubernetes is about to free them."""
        return tuple(device for claim in self._loose.values() if claim.pods for device in claim.devices)

    def _review(self, key: Key) -> None:
        if before := self._loose.pop(key, None):
            self._books.hold(before.devices, -1)
        claim = self.claims.get(key)
        if claim and not any(uid in self._pods for uid in claim.pods):
            self._loose[key] = claim
            self._books.hold(claim.devices, 1)

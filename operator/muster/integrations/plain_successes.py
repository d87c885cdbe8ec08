"""The successes of a user's own PodGroup. No controller counts them, and their Pods may be deleted."""

from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from muster.api.workload import SucceededPods
from muster.parse.member_pods import MemberPod


def success_id(member: MemberPod) -> str:
    return blake2b(member.uid.encode(), digest_size=5).hexdigest()


class Successes:
    def __init__(self, stored: Iterable[SucceededPods], seen: Iterable[MemberPod]) -> None:
        self._all = {id: (entry.run, entry.name) for entry in stored for id in entry.ids}
        self._all |= {success_id(member): (member.generation, member.pod_set) for member in seen}

    def __len__(self) -> int:
        return len(self._all)

    def in_run(self, run: int) -> Counter[str]:
        return Counter(pod_set for generation, pod_set in self._all.values() if generation == run)

    def to_store(self, least: int, run: int, places: Mapping[str, int]) -> tuple[SucceededPods, ...]:
        """Enough to free the `places` that this run keeps in each PodSet, and `least` in all."""
        kept: dict[tuple[int, str], list[str]] = {}
        others = []
        for id, key in self._all.items():
            if key[0] == run and len(kept.get(key, ())) < places.get(key[1], 0):
                kept.setdefault(key, []).append(id)
            else:
                others.append(id)
        for id in others[: max(0, least - len(self._all) + len(others))]:
            kept.setdefault(self._all[id], []).append(id)
        return tuple(SucceededPods(run=key[0], name=key[1], ids=tuple(ids)) for key, ids in sorted(kept.items()))

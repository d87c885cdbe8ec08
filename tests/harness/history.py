"""Records every bind and end of a Pod, in the API server's order."""

from typing import NamedTuple

from muster.api.resources import PODS
from muster.kube.watch import Watch
from muster.sandbox.manifests import GPU
from muster.sandbox.pod_script import has_ended
from tests.harness.waiting import eventually


class Moment(NamedTuple):
    what: str  # "bound" or "ended"
    pod: dict


class History:
    def __init__(self, client):
        self.watch = Watch(client, PODS, self._on_pod)
        self._client = client
        self._moments = []
        self._latest = {}  # by uid, deleted Pods too
        self._uids = {}
        self._bound = set()
        self._ended = set()

    async def moments(self):
        await self._catch_up()
        return list(self._moments)

    async def pods(self):
        """Every Pod that there has been, as last seen."""
        await self._catch_up()
        return list(self._latest.values())

    async def peak_gpus(self, where=lambda pod: True):
        """The most GPUs that were held at once. A terminating Pod still holds its own."""
        held = peak = 0
        for what, pod in await self.moments():
            if where(pod):
                gpus = sum(int(one["resources"].get("requests", {}).get(GPU, 0)) for one in pod["spec"]["containers"])
                held += gpus if what == "bound" else -gpus
                peak = max(peak, held)
        return peak

    async def _catch_up(self):
        earlier = set(self._uids.values())
        listed = {pod["metadata"]["uid"]: _version(pod) for pod in await self._client.list(PODS)}

        def is_current():
            present = set(self._uids.values())
            behind = [uid for uid in listed if uid not in self._latest or _version(self._latest[uid]) < listed[uid]]
            return not behind and not (earlier & present) - listed.keys()

        await eventually(is_current, "the history to catch up")

    def _on_pod(self, key, pod):
        if pod is None:
            self._end(self._uids.pop(key))
            return
        uid = self._uids[key] = pod["metadata"]["uid"]
        self._latest[uid] = pod
        if "nodeName" in pod["spec"] and uid not in self._bound:
            self._bound.add(uid)
            self._moments.append(Moment("bound", pod))
        if has_ended(pod):
            self._end(uid)

    def _end(self, uid):
        if uid in self._bound and uid not in self._ended:
            self._ended.add(uid)
            self._moments.append(Moment("ended", self._latest[uid]))


def _version(pod):
    return int(pod["metadata"]["resourceVersion"])

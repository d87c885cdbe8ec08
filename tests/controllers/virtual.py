"""Drives the scheduler and `next_step` in virtual time. It writes only status, which is all a bare Workload needs."""

import copy

from muster.api import resources
from muster.api.duration import format_time
from muster.api.wire import Key, key_of
from muster.cache.view import Timeouts
from muster.controllers.next_step import next_step
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.sandbox.job_view import condition_of
from muster.scheduler.config import SchedulerConfig
from tests.harness.builders import admission_check, manifest, nodes, pod, queue

KINDS = {
    (value.api_version, value.kind): value
    for value in vars(resources).values()
    if isinstance(value, resources.Resource)
}
ACTIVE = {
    "type": "Active",
    "status": "True",
    "reason": "Active",
    "message": "",
    "lastTransitionTime": "2027-01-01T00:00:00Z",
}
START = 1_800_000_000.0


def check(name="scan", **spec):
    return admission_check(name, **spec) | {"status": {"conditions": [ACTIVE]}}


def workload(name, pods=2, least=None, priority=0):
    pod_set = {"name": "main", "count": pods, "minCount": least or pods, "template": {"spec": pod("")["spec"]}}
    return manifest(
        resources.WORKLOADS, name, spec={"queueName": "research", "priority": priority, "podSets": [pod_set]}
    )


class Virtual:
    """A queue with these checks. `rules` replaces the list that names them, and `spec` is the queue's."""

    def __init__(self, *checks, gpus=16, rules=None, fleet=None, **spec):
        self.now, self.objects, self.results, self.notes = START, {}, [], []
        self._version, self._alarms = 0, {}
        self.restart()
        rules = rules or [{"name": one["metadata"]["name"]} for one in checks]
        self.put(manifest(resources.NAMESPACES, "team"), *(fleet or nodes(4)), *checks)
        spec |= {"admissionChecksStrategy": {"admissionChecks": rules}} if rules else {}
        self.put(*queue(gpus=gpus, **spec))

    def restart(self):
        self.feed = SchedulerFeed(SchedulerConfig())
        self.feed.cache.timeouts = Timeouts(leading_since=self.now)
        for (resource, key), obj in self.objects.items():
            self.feed.cache.take(resource, key, obj, self.now)

    def put(self, *objects, settle=True):
        for obj in copy.deepcopy(objects):
            resource, metadata = KINDS[obj["apiVersion"], obj["kind"]], obj["metadata"]
            metadata |= {"namespace": "team"} if resource.namespaced else {}
            self._version += 1
            fresh = {"uid": f"uid-{self._version}", "generation": 1, "creationTimestamp": format_time(self.now)}
            before = self.objects.get((resource, key_of(obj)), {"metadata": fresh} | {"spec": obj.get("spec")})
            metadata |= {name: before["metadata"][name] for name in fresh} | {"resourceVersion": str(self._version)}
            metadata["generation"] += before.get("spec") != obj.get("spec")
            self.objects[resource, key_of(obj)] = obj = before | obj
            self.feed.cache.take(resource, key_of(obj), obj, self.now)
        if settle:
            self.settle()

    def delete(self, resource, name):
        key = Key("team" if resource.namespaced else "", name)
        del self.objects[resource, key]
        self.feed.cache.take(resource, key, None, self.now)
        self.settle()

    def settle(self):
        for _ in range(40):
            if not sum(map(self._step, list(self.feed.cache.workloads | self.feed.cache.jobs))):
                return
        raise AssertionError(f"a write loop: {self.results[-1].view.status}")

    def _step(self, key):
        self.feed.decide(self.now)
        commitment = self.feed.decisions.next(key) if key in self.feed.cache.workloads else None
        view = self.feed.cache.view(key, self.now)
        result = next_step(view, commitment, self.feed.scheduler.waiting(key), self.feed.inputs)
        self.feed.cache.remember(key, **result.local)
        self._alarms[key] = result.requeue_at
        if commitment:
            self.feed.decisions.remove(commitment)
            self.feed.touch(key)
        if result.step:
            for write in result.step.writes:
                self.write(write)
            self.results.append(result)
            self.notes += result.step.notes
        return bool(result.step or commitment)

    def write(self, write):
        self.put(self.objects[write.resource, write.key] | {"status": write.body["status"]}, settle=False)

    def wait(self, seconds):
        """Wakes only for alarms, as the operator does."""
        end = self.now + seconds
        while (alarm := min(filter(None, [*self._alarms.values(), self.feed.next_alarm()]), default=end + 1)) <= end:
            self.now = max(alarm, self.now + 0.001)
            self.settle()
        self.now = end

    def answer(self, name, state, check="scan", *, settle=True, **fields):
        """As a controller does. A field that is None is left out."""
        obj = self.get(name)
        for entry in obj["status"]["admissionChecks"]:
            if entry["name"] == check:
                entry |= {"state": state, "lastTransitionTime": format_time(self.now)} | fields
        self.put(obj, settle=settle)

    def edit(self, name, **spec):
        obj = self.get(name)
        self.put(obj | {"spec": obj["spec"] | spec})

    def get(self, name):
        return copy.deepcopy(self.objects[resources.WORKLOADS, Key("team", name)])

    def status(self, name):
        return self.get(name)["status"]

    def verdict(self, name, check="scan"):
        return next((one for one in self.status(name)["verdicts"] if one["check"] == check), None)

    def entry(self, name, check="scan"):
        return next(one for one in self.status(name)["admissionChecks"] if one["name"] == check)

    def granted(self, name):
        return self.status(name)["admission"]["podSetAssignments"][0]

    def stand(self, name):
        obj = self.get(name)
        for type, word in (("Admitted", "runs"), ("QuotaReserved", "reserved"), ("DeactivationTarget", "deactivated")):
            if condition_of(obj, type):
                return word
        return "rejected" if condition_of(obj, "Rejected") else "waits"

    @property
    def stale(self):
        return sum(len(set(result.stale_answers)) for result in self.results)

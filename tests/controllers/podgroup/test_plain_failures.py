"""Failure policies, limits and the deadline of a user's own PodGroup, in virtual time."""

import pytest

from muster.api.duration import format_time
from muster.api.resources import POD_GROUPS, PODS, WORKLOADS
from muster.api.wire import Key
from muster.cache.view import Timeouts
from muster.kube.writes import Verb
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import Exited, status_for
from tests.controllers.virtual import Virtual
from tests.integrations.test_plain import group, member

PATIENCE = Timeouts().ready_timeout


def merged(obj, patch):
    if not isinstance(patch, dict):
        return patch
    both = (obj or {}) | {field: merged((obj or {}).get(field), value) for field, value in patch.items()}
    return {field: value for field, value in both.items() if value is not None}


class Ring(Virtual):
    """A group of two. A Pod runs as soon as it is pinned, and is gone as soon as it is deleted."""

    def __init__(self, *members, **spec):
        super().__init__()
        self.put(group(2, **spec), *map(member, members))

    def write(self, write):
        if write.verb is Verb.REPLACE and write.status:
            super().write(write)
        elif write.verb is Verb.DELETE:
            del self.objects[write.resource, write.key]
            self.feed.cache.take(write.resource, write.key, None, self.now)
        else:
            obj = merged(self.objects.get((write.resource, write.key)), write.body)
            if write.resource is PODS and write.verb is Verb.REPLACE:
                pinned = obj["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                obj["spec"]["nodeName"] = pinned["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
                obj["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.put(obj, settle=False)
        if write.then:
            self.write(write.then)

    def finish(self, name, phase):
        self.put(self.objects[PODS, Key("team", name)] | {"status": {"phase": phase}})

    @property
    def running(self):
        pods = ((key.name, obj) for (resource, key), obj in self.objects.items() if resource is PODS)
        return "".join(sorted(name for name, pod in pods if pod.get("status", {}).get("phase") == "Running"))

    @property
    def history(self):
        transitions = self.objects[POD_GROUPS, Key("team", "ring")]["status"]["transitions"]
        return [(entry["phase"], entry["generation"], entry["reason"]) for entry in transitions]

    @property
    def status(self):
        [workload] = [obj for (resource, _), obj in self.objects.items() if resource is WORKLOADS]
        return workload["status"]

    @property
    def ending(self):
        return (condition_of({"status": self.status}, "Finished") or {}).get("reason")


def test_restart_group_stops_the_others_and_ends_at_the_limit():
    ring = Ring("a", "b", onMemberFailure="RestartGroup", retryLimit=1)
    ring.finish("a", "Failed")
    assert (ring.running, ring.ending) == ("", None)
    assert ("Failed", 1, "MemberFailed") in ring.history
    ring.put(member("c"), member("d"))
    assert (ring.running, ring.history[-1]) == ("cd", ("Running", 2, "Running"))
    ring.finish("d", "Failed")
    assert (ring.running, ring.history[-1]) == ("", ("Failed", 2, "RetriesExhausted"))


@pytest.mark.parametrize("deleted", ["a", "ab"])
def test_fail_ends_the_group_however_many_members_are_deleted(deleted):
    ring = Ring("a", "b", onMemberFailure="Fail")
    for name in deleted:
        ring.delete(PODS, name)
    ring.wait(5)
    assert (ring.running, ring.ending) == ("", "MemberDeleted")


def test_a_lost_members_place_is_kept_for_a_bounded_time():
    ring = Ring("a", "b")
    ring.finish("a", "Failed")
    ring.wait(PATIENCE - 1)
    ring.put(member("c"))
    ring.wait(2 * PATIENCE)
    assert (ring.running, ring.history[-1]) == ("bc", ("Running", 1, "Running"))
    ring.delete(PODS, "c")
    ring.wait(PATIENCE - 1)
    assert ring.running == "b"
    ring.wait(2)
    assert ring.running == ""
    assert ring.history[-2:] == [("Cancelled", 1, "NoReplacement"), ("PendingGroup", 2, "AwaitingMembers")]


@pytest.mark.parametrize("policy", ["RestartMember", "Fail"])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_success_outlasts_its_pod_and_the_operator(policy, is_recorded):
    ring = Ring("a", "b", onMemberFailure=policy)
    ring.put(ring.objects[PODS, Key("team", "a")] | {"status": {"phase": "Succeeded"}}, settle=is_recorded)
    ring.delete(PODS, "a")
    ring.restart()
    ring.settle()
    ring.wait(2 * PATIENCE)
    assert ring.running == "b"
    assert ring.status["admission"]["podSetAssignments"][0]["count"] == 1
    ring.finish("b", "Succeeded")
    assert ring.ending == "Succeeded"


def test_no_more_successes_are_stored_than_the_group_needs():
    ring = Ring("a", "b")
    for done, new in zip("bcdefg", "cdefgh", strict=True):
        ring.put(member(new))
        ring.finish(done, "Succeeded")
        ring.delete(PODS, done)
    assert ring.running == "ah"
    assert [len(entry["ids"]) for entry in ring.status["succeededPods"]] == [2]


@pytest.mark.parametrize(("exited", "ending"), [(-5, "Succeeded"), (5, None)])
def test_a_pod_that_was_deleted_before_it_exited_0_is_no_success(exited, ending):
    ring = Ring("a", "b")
    ring.finish("a", "Succeeded")
    pod = ring.objects[PODS, Key("team", "b")]
    deletion = {"deletionTimestamp": format_time(ring.now + 30), "deletionGracePeriodSeconds": 30}
    status = status_for(pod, Exited(0), format_time(ring.now + exited))
    ring.put(pod | {"metadata": pod["metadata"] | deletion, "status": status})
    ring.delete(PODS, "b")
    assert ring.ending == ending


def test_a_pod_that_another_gate_holds_does_not_count_and_the_wait_names_the_gate():
    staged = member("b")
    staged["spec"]["schedulingGates"].append({"name": "example.com/data"})
    ring = Ring("a")
    ring.put(staged)
    assert "admission" not in ring.status
    waiting = condition_of({"status": ring.status}, "QuotaReserved", "False")
    assert "the scheduling gate example.com/data still holds Pod b" in waiting["message"]
    ring.put(member("b"))
    assert ring.running == "ab"


def test_the_deadline_passes_without_any_pod():
    ring = Ring(deadline="1m")
    ring.wait(61)
    assert ring.history[-1] == ("Cancelled", 1, "DeadlineExceeded")
    history = ring.history
    ring.put(member("a"), member("b"))
    assert (ring.running, ring.ending, ring.history) == ("", "DeadlineExceeded", history)

"""The life of a verdict, and what it does to a Workload, in virtual time."""

import pytest

from muster.api.duration import format_time, parse_time
from muster.api.resources import ADMISSION_CHECKS, CLUSTER_QUEUES
from tests.controllers.virtual import Virtual, check, workload
from tests.harness.builders import nodes, queue

STAGES = pytest.mark.parametrize("stage", ["BeforeQuota", "AfterQuota"])
ACTIONS = ["Retry", "Reject", "Wait"]
UPDATES = [{"name": "main", "labels": {"scanned": "yes"}, "nodeSelector": {"zone": "b"}}]


def asked(**spec):
    world = Virtual(check(**spec))
    world.put(workload("a"))
    return world


def running(**spec):
    world = asked(**spec)
    world.answer("a", "Ready")
    assert world.stand("a") == "runs"
    return world


@pytest.mark.parametrize(
    ("stage", "state", "stand", "event"),
    [
        ("AfterQuota", "Pending", "reserved", "AdmissionCheckHolds"),
        ("AfterQuota", "Ready", "runs", None),
        ("AfterQuota", "Retry", "waits", "AdmissionCheckHolds"),
        ("AfterQuota", "Rejected", "deactivated", "AdmissionCheckRejected"),
        ("BeforeQuota", "Pending", "waits", "AdmissionCheckHolds"),
        ("BeforeQuota", "Ready", "runs", None),
        ("BeforeQuota", "Retry", "waits", "AdmissionCheckHolds"),
        ("BeforeQuota", "Rejected", "rejected", "AdmissionCheckRejected"),
    ],
)
def test_what_an_answer_does_to_a_waiter(stage, state, stand, event):
    world = asked(stage=stage, owner="security")
    world.answer("a", state, message="because")
    assert world.stand("a") == stand
    told = [note for note in world.notes if note.reason in ("AdmissionCheckHolds", "AdmissionCheckRejected")]
    assert [note.reason for note in told] == ([event] if event else [])
    assert all("(owner: security)" in note.message and "because" in note.message for note in told)


@STAGES
@pytest.mark.parametrize("guards", ["Start", "Run"])
@pytest.mark.parametrize("state", ["Pending", "Retry", "Rejected"])
def test_only_a_refusal_by_a_check_that_guards_the_run_stops_it(stage, guards, state):
    world = running(stage=stage, guards=guards)
    world.answer("a", state)
    assert (world.stand("a") != "runs") == (guards == "Run" and state != "Pending")


@STAGES
@pytest.mark.parametrize("action", ACTIONS)
def test_expiry_and_outage_never_stop_a_run(stage, action):
    world = running(stage=stage, ttl="1m", timeout={"after": "1m", "action": action}, retry={"limit": 1})
    first = world.verdict("a")["version"]
    world.wait(3600)
    assert (world.stand("a"), world.status("a")["generation"]) == ("runs", 1)
    assert world.verdict("a")["version"] != first
    assert world.verdict("a")["retries"] == 0


@pytest.mark.parametrize(
    ("stage", "action", "stand", "state"),
    [
        ("AfterQuota", "Retry", "waits", "Pending"),
        ("AfterQuota", "Reject", "deactivated", "Rejected"),
        ("AfterQuota", "Wait", "waits", "Pending"),
        ("BeforeQuota", "Retry", "waits", "Retry"),
        ("BeforeQuota", "Reject", "deactivated", "Rejected"),
        ("BeforeQuota", "Wait", "waits", "Pending"),
    ],
)
def test_timeouts(stage, action, stand, state):
    world = asked(stage=stage, timeout={"after": "1m", "action": action})
    world.wait(30)
    world.answer("a", "Pending", message="rewording buys no time")
    world.wait(29)
    assert world.stand("a") == ("reserved" if stage == "AfterQuota" else "waits")
    world.wait(3)
    assert (world.stand("a"), world.verdict("a")["state"]) == (stand, state)


def test_a_timeout_that_waits_never_gives_up():
    world = asked(timeout={"after": "1m", "action": "Wait"}, retry={"limit": 1})
    world.wait(3600)
    assert world.stand("a") != "deactivated"
    assert world.status("a")["generation"] > 5


@STAGES
def test_retries_back_off_up_to_a_limit_and_reactivation_starts_afresh(stage):
    world = asked(stage=stage, retry={"limit": 3, "backoff": "100s", "maxBackoff": "300s"})
    for longest in (100, 200, 300):
        world.answer("a", "Retry")
        until = world.verdict("a").get("retryAt") or world.status("a")["requeueState"]["requeueAt"]
        delay = parse_time(until) - world.now
        assert 0.8 * longest <= delay <= longest + 1
        world.wait(delay - 1)
        assert world.stand("a") == "waits"
        world.wait(1)
        assert world.entry("a")["state"] == "Pending"
    world.answer("a", "Retry")
    assert (world.stand("a"), world.verdict("a")["reason"]) == ("deactivated", "RetryLimitExceeded")
    old, writes = world.verdict("a")["version"], len(world.results)
    world.wait(7200)
    assert len(world.results) == writes
    world.edit("a", active=True)
    assert (world.verdict("a")["state"], world.verdict("a")["retries"]) == ("Pending", 0)
    assert world.verdict("a")["version"] != old
    world.answer("a", "Ready")
    assert world.stand("a") == "runs"


def test_requeue_after_seconds_replaces_the_back_off_and_the_quota_goes_to_the_next():
    world = asked()
    world.put(workload("b"))
    world.answer("a", "Retry", requeueAfterSeconds=300, version=None)
    assert world.entry("a") | {"state": "Pending", "retryCount": 1} == world.entry("a")
    assert world.stand("b") == "reserved"
    world.answer("b", "Rejected")
    world.wait(299)
    assert world.stand("a") == "waits"
    world.wait(1)
    assert world.stand("a") == "reserved"


@STAGES
def test_a_repeated_answer_writes_nothing_and_extends_no_ttl(stage):
    world = running(stage=stage, ttl="1m")
    writes, expiry = len(world.results), world.verdict("a")["expiresAt"]
    world.wait(30)
    world.answer("a", "Ready")
    assert len(world.results) == writes
    world.answer("a", "Ready", message="reworded")
    assert world.verdict("a")["expiresAt"] == expiry


@STAGES
@pytest.mark.parametrize("change", ["check", "PodSets"])
def test_a_change_asks_again_and_the_old_answer_is_refused(stage, change):
    world = asked(stage=stage)
    old = world.entry("a")["version"]
    world.put(check(stage=stage, owner="somebody") if change == "check" else workload("a", pods=1))
    world.answer("a", "Ready", version=old)
    assert (world.entry("a")["state"], world.stale) == ("Pending", 1)
    assert world.stand("a") != "runs"
    world.answer("a", "Ready")
    assert world.stand("a") == "runs"


@pytest.mark.parametrize("keeps_version", [True, False])
def test_an_older_answer_never_overwrites_a_newer_one(keeps_version):
    world = asked()
    world.wait(10)
    world.answer("a", "Ready")
    dropped = {} if keeps_version else {"version": None}
    world.answer("a", "Rejected", lastTransitionTime=format_time(world.now - 5), **dropped)
    assert (world.stand("a"), world.entry("a")["state"], world.stale) == ("runs", "Ready", 1)


def test_an_answer_before_there_is_quota_is_not_taken():
    world = running()
    world.put(workload("b"))
    world.answer("b", "Ready")
    world.answer("a", "Rejected")
    assert (world.stand("b"), world.entry("b")["state"]) == ("reserved", "Pending")


@pytest.mark.parametrize(("state", "stand"), [("Rejected", "deactivated"), ("Pending", "runs")])
def test_a_withdrawal_is_not_lost_to_an_expiry_while_no_operator_runs(state, stand):
    world = running(ttl="1m")
    world.answer("a", state, settle=False)
    world.now += 600
    world.restart()
    world.settle()
    assert world.stand("a") == stand


def test_an_answer_that_has_aged_while_no_operator_ran_is_asked_again():
    world = asked(ttl="1m")
    world.answer("a", "Ready", settle=False)
    world.now += 600
    world.restart()
    world.settle()
    assert (world.stand("a"), world.verdict("a")["reason"]) == ("reserved", "Expired")


def test_before_quota_holds_nothing_and_preempts_nobody_until_it_is_ready():
    world = Virtual(check(stage="BeforeQuota"), preemption={"withinClusterQueue": "LowerPriority"})
    world.put(workload("high", priority=10), workload("low"))
    world.answer("low", "Ready")
    world.wait(300)
    assert (world.stand("low"), world.stand("high")) == ("runs", "waits")
    assert "nomination" not in world.status("high")
    world.answer("high", "Ready")
    assert (world.stand("low"), world.stand("high")) == ("waits", "runs")


def test_an_expiry_before_the_start_gives_back_the_quota():
    world = Virtual(check(stage="BeforeQuota", ttl="1m"), check("slow"))
    world.put(workload("a"))
    world.answer("a", "Ready")
    assert world.stand("a") == "reserved"
    world.wait(61)
    assert world.stand("a") == "waits"


def test_verdicts_that_expire_in_turn_hold_quota_for_a_bounded_time():
    world = Virtual(*(check(name, ttl="10s", timeout={"after": "1m"}) for name in "xy"))
    world.put(workload("a"))
    for name in "xyxyxyxy":
        if world.stand("a") == "reserved" and world.status("a")["generation"] == 1:
            world.answer("a", "Ready", name)
        world.wait(20)
    assert world.status("a")["generation"] > 1


def two_flavors(stage):
    rules, fleet = [{"name": "scan", "onFlavors": ["h100"]}], nodes(2) + nodes(2, model="a100", prefix="m")
    world = Virtual(check(stage=stage), gpus={"h100": 16, "a100": 16}, rules=rules, fleet=fleet)
    world.put(workload("a"), workload("b"))
    return world


def test_a_check_after_quota_is_asked_only_for_its_flavor():
    world = two_flavors("AfterQuota")
    assert (world.stand("a"), world.stand("b"), world.verdict("b")) == ("reserved", "runs", None)


def test_a_check_before_quota_bars_only_its_flavor():
    world = two_flavors("BeforeQuota")
    assert (set(world.granted("a")["flavors"].values()), world.stand("b")) == ({"a100"}, "waits")
    world.answer("b", "Ready")
    assert set(world.granted("b")["flavors"].values()) == {"h100"}


def test_an_elastic_gang_grows_only_on_a_verdict_that_holds():
    world = Virtual(check(ttl="1m"))
    world.put(workload("a", pods=4, least=1))
    world.answer("a", "Ready")
    world.wait(61)
    world.put(*queue(gpus=32, admissionChecksStrategy={"admissionChecks": [{"name": "scan"}]}))
    assert (world.stand("a"), world.granted("a")["count"]) == ("runs", 2)
    world.answer("a", "Ready")
    assert world.granted("a")["count"] == 4


def test_pod_set_updates_move_the_plan_and_outlast_an_expiry():
    world = Virtual(check(ttl="1m"), fleet=nodes(2) + nodes(2, prefix="z", labels={"zone": "b"}))
    world.put(workload("a"))
    assert {node["name"] for node in world.granted("a")["nodes"]} == {"n0", "n1"}
    world.answer("a", "Ready", podSetUpdates=UPDATES)
    assert {node["name"] for node in world.granted("a")["nodes"]} == {"z0", "z1"}
    world.wait(3600)
    assert world.verdict("a")["podSetUpdates"][0]["labels"] == {"scanned": "yes"}
    assert not world.entry("a")["podSetUpdates"]


@pytest.mark.parametrize(("resource", "name"), [(ADMISSION_CHECKS, "scan"), (CLUSTER_QUEUES, "research")])
def test_a_deletion_neither_admits_nor_strands_quota_nor_stops_a_run(resource, name):
    waiter, runner = asked(), running()
    for world in (waiter, runner):
        world.delete(resource, name)
    assert (waiter.stand("a"), runner.stand("a")) == ("waits", "runs")


def test_a_run_that_outlives_its_queue_can_still_be_revoked():
    world = running()
    world.delete(CLUSTER_QUEUES, "research")
    world.answer("a", "Rejected")
    assert world.stand("a") == "deactivated"

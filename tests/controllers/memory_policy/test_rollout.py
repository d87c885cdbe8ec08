"""The rollout's logic, in virtual time."""

import orjson
import pytest

from muster.api.memory_policy import MemoryPolicy
from muster.cache.memory_reports import read_report
from muster.controllers.memory_policy.rollout import RolloutNode, RolloutView, next_status, rolled_back
from tests.controllers.memory_policy.reports import POLICY, entry, kill, policy, report

START, SOAK, TIMEOUT = 10_000, 300, 120


class World:
    """Revision `old` is active everywhere, and the spec has just become `new`."""

    def __init__(self, count=10, active="old", **plan):
        self.stored = policy({"soak": f"{SOAK}s", "applyTimeout": f"{TIMEOUT}s"} | plan)
        self.stored["metadata"]["generation"] = 2
        self.stored["status"] = {"activeRevision": active}
        self.newest, self.now, self.leading_since = "new", START, 0
        self.reports = {f"n{n}": report(*[entry(active, 0)] * bool(active)) for n in range(count)}
        self.lost, self.unselected, self.no_canary = set(), set(), set()

    def look(self, after=0):
        """The status goes through JSON each time, as if the operator had restarted."""
        self.now += after
        reports = {node: read_report(body) for node, body in self.reports.items()}
        sites = {
            node: RolloutNode(node not in self.unselected, node not in self.no_canary, read.entry(POLICY))
            for node, read in reports.items()
            if node not in self.lost
        }
        stored = MemoryPolicy.model_validate(self.stored)
        self.status = next_status(
            RolloutView(stored, self.newest, sites, reports, self.now, self.leading_since), "muster"
        )
        self.stored["status"] = self.status.to_json()
        return self.status.rollout.phase, self.status.rollout.reason

    def obey(self):
        for node, body in self.reports.items():
            wanted = self.status.revision_on(node)
            if not wanted or (node in self.unselected and wanted == "new"):
                self.reports[node] = report()
            elif [known["revision"] for known in body["status"]["policies"]] != [wanted]:
                self.reports[node] = report(entry(wanted, self.now))
        return self.look()

    def soak(self, after=SOAK):
        """Lets the time pass, and has every agent answer the roll call."""
        self.look(after)
        for body in self.reports.values():
            for known in body["status"]["policies"]:
                known["rollCall"] = self.status.rollout.roll_call
        return self.look()

    def edit(self, revision):
        self.newest = revision
        self.stored["metadata"]["generation"] += 1
        return self.look()

    def roll_back(self):
        stored = MemoryPolicy.model_validate(self.stored)
        self.stored["status"] = rolled_back(stored, stored.status.rollout, "by me", self.now).to_json()
        return self.look()

    @property
    def canary(self):
        return self.status.rollout.nodes[0]

    @property
    def on_trial(self):
        return {node for node in self.reports if self.status.revision_on(node) == self.newest}


def soaking(**options):
    world = World(**options)
    world.look()
    assert world.obey() == ("Canary", None)
    return world


@pytest.mark.parametrize(
    ("count", "steps", "sizes"),
    [
        (1, [10, 50], [1]),
        (2, [10, 50], [1, 2]),
        (10, [], [1, 10]),
        (10, [30, 30, 100], [1, 3, 10]),
        (5000, [10, 50], [1, 500, 2500, 5000]),
    ],
)
def test_it_widens_in_steps_after_each_soak_and_the_status_stays_small(count, steps, sizes):
    world, seen = World(count, steps=steps), [set()]
    world.look()
    for _ in sizes:
        assert world.status.active_revision == "old"
        assert world.on_trial > seen[-1]
        seen.append(world.on_trial)
        world.obey()
        world.look(SOAK - 1)
        assert world.on_trial == seen[-1]
        assert len(orjson.dumps(world.stored["status"])) < 1000
        world.soak(1)
    assert list(map(len, seen[1:])) == sizes
    assert (world.status.rollout.phase, world.status.active_revision) == ("Complete", "new")
    assert [(use.revision, use.nodes) for use in world.status.revisions] == [("new", count)]


@pytest.mark.parametrize("before", ["old", None])
def test_a_rollback_by_hand_moves_the_active_revision_back_until_the_spec_is_edited(before):
    world = soaking(count=3, steps=[], active=before)
    world.soak()
    world.obey()
    assert world.soak() == ("Complete", None)
    world.look(SOAK)
    assert (world.status.active_revision, world.status.previous_revision) == ("new", before)
    assert world.roll_back() == ("RollingBack", "ByHand")
    assert {world.status.active_revision, *map(world.status.revision_on, world.reports)} == {before}
    assert world.obey() == world.look(SOAK) == ("RolledBack", "ByHand")
    assert world.edit("new") == ("Canary", None)


@pytest.mark.parametrize("is_superseded", [False, True])
def test_a_rollback_by_hand_ends_a_trial_and_no_waiting_revision_follows(is_superseded):
    world = soaking()
    if is_superseded:
        assert world.edit("newer") == ("RollingBack", "Superseded")
    assert world.roll_back() == ("RollingBack", "ByHand")
    assert world.obey() == world.look(SOAK) == ("RolledBack", "ByHand")
    assert (world.status.active_revision, world.on_trial) == ("old", set())


def under(revision, at, cause="Node", **fields):
    return kill(cause=cause, at=at, policy=POLICY, revision=revision, **fields)


@pytest.mark.parametrize(
    ("counts", "kills", "plan", "reason"),
    [
        ({"pressurePercent": 25}, [], {}, "PressureRose"),
        ({"pressurePercent": 20}, [], {}, None),
        ({"pressurePercent": 60, "pressureBeforePercent": 45}, [], {}, None),
        ({"kills": 1}, [under("new", START)], {}, "KillsRose"),
        ({"kills": 1}, [], {}, "KillsRose"),  # pushed out of the list
        ({"kills": 1}, [under("new", START)], {"maxKills": 1}, None),
        ({"kills": 1}, [under("new", START, "OwnLimit")], {}, None),
        ({"kills": 1}, [under("new", START, "OwnLimit", limitFromPolicy=True)], {}, "KillsRose"),
        ({"kills": 1}, [under("old", START - SOAK), under("new", START)], {}, None),
        ({"kills": 2}, [under("old", START - SOAK), under("new", START)], {}, "KillsRose"),
        ({"kills": 1}, [under("old", START - SOAK - 1), under("new", START)], {}, "KillsRose"),
        ({"kills": 1}, [under("another-trial", START - 1), under("new", START)], {}, "KillsRose"),
    ],
)
def test_harm_is_measured_against_the_time_before(counts, kills, plan, reason):
    world = soaking(**plan)
    world.reports[world.canary] = report(entry("new", START, **counts), kills=kills)
    assert world.look(10) == ("RollingBack" if reason else "Canary", reason)


@pytest.mark.parametrize("active", ["old", None])
def test_a_rollback_waits_for_the_budgets_and_stays_until_an_edit(active):
    world = soaking(active=active)
    world.reports[world.canary] = report(entry("new", START, kills=1))
    world.look()
    assert not world.on_trial
    assert world.look(TIMEOUT - 1) == ("RollingBack", "KillsRose")
    assert world.obey() == world.look(100 * SOAK) == ("RolledBack", "KillsRose")
    assert world.status.active_revision == active
    assert world.edit("new") == ("Canary", None)


def test_a_silent_agent_stops_the_rollout_and_cannot_hold_up_the_rollback():
    world = World()
    world.look()
    assert world.look(TIMEOUT - 1) == ("Canary", None)
    assert world.look(1) == ("RollingBack", "NotApplied")

    world = soaking()
    world.reports[world.canary] = report(entry("new", START, kills=1))
    world.look()
    assert world.look(TIMEOUT) == ("RolledBack", "KillsRose")
    assert f"node {world.canary} did not restore" in world.status.rollout.message


def test_an_agent_that_dies_during_the_soak_is_not_taken_for_a_calm_one():
    world = soaking()
    assert world.soak() == ("Stepping", None)
    world.obey()
    assert world.look(SOAK) == world.look(TIMEOUT - 1) == ("Stepping", None)  # the canary's answer is used up
    assert world.status.rollout.step == 2
    assert world.look(1) == ("RollingBack", "AgentSilent")


def test_writes_that_fail_during_the_soak_stop_it():
    world = soaking()
    world.reports[world.canary] = report(entry("new", START, applied=False))
    assert world.look(SOAK) == ("Canary", None)
    assert world.look(TIMEOUT) == ("RollingBack", "NotApplied")


def test_one_lost_canary_is_replaced_and_a_second_stops_it():
    world = soaking()
    world.lost.add(world.canary)
    assert world.look(SOAK) == ("Canary", None)
    assert world.canary not in world.lost
    assert not world.status.rollout.applied_at
    del world.reports[world.canary]
    assert world.look() == ("RollingBack", "CanaryLost")
    assert world.look() == ("RolledBack", "CanaryLost")

    alone = soaking(count=1)
    alone.lost.add(alone.canary)
    assert alone.look() == ("RollingBack", "CanaryLost")


def test_the_canary_is_a_busy_node_that_the_selectors_allow_and_is_waited_for():
    world = World()
    world.no_canary = set(world.reports)
    world.look()
    assert world.look(10 * TIMEOUT) == ("Canary", None)
    assert (world.on_trial, world.status.conditions[-1].reason) == (set(), "NoCanary")
    world.no_canary, world.unselected = {"n1"}, {"n2"}
    world.reports |= {node: report(entry("old", 0, pods=3)) for node in ("n1", "n2", "n3")}
    world.look()
    assert world.on_trial == {"n3"}


@pytest.mark.parametrize(("revision", "then"), [("newer", "Canary"), ("old", "Complete")])
def test_an_edit_takes_the_trial_back_first(revision, then):
    world = soaking()
    assert world.edit(revision) == world.look() == ("RollingBack", "Superseded")
    world.obey()
    assert world.look() == (then, None)
    assert (world.status.rollout.revision, world.status.active_revision) == (revision, "old")


def test_nodes_that_leave_the_selector_or_die_hold_nobody_up():
    world = World(steps=[])
    world.unselected = {"n1", "n2"}
    world.look()
    world.obey()
    world.soak()
    dead = min(set(world.reports) - world.unselected - {world.canary})
    world.lost.add(dead)
    world.obey()
    world.reports |= {dead: report(entry("old", 0)), "just-joined": report()}
    assert world.soak() == ("Complete", None)


def test_time_without_an_operator_is_no_soak():
    world = soaking()
    world.leading_since = START + 10 * SOAK
    assert world.soak(10 * SOAK) == ("Canary", None)
    assert world.soak() == ("Stepping", None)

"""The real agent and real processes on a real kernel. Run with -rP to see the figures."""

import signal

import pytest

from muster.api.conditions import find
from muster.api.memory_policy import MemoryPolicyStatus
from muster.api.resources import MEMORY_POLICIES, NODE_MEMORIES
from tests.controllers.memory_policy.reports import (
    POLICY,
    entry,
    limited,
    queue_with_memory,
    recorded_kills,
    rollout_in,
    tell,
)
from tests.controllers.memory_policy.reports import policy as rolled_policy
from tests.controllers.podgroup.runs import generation_of
from tests.harness.builders import nodes
from tests.harness.kernel_node import BURSTABLE, MI, ROOT
from tests.harness.memory import activate, let_agents_read_revisions, memory_policy

pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("guest")]  # one worker, so one boot

KILLED = -signal.SIGKILL
EVERYTHING = {
    "min": {"percentOfRequest": 50},
    "low": {"quantity": 10_000_001},
    "high": {"percentOfLimit": 75},
    "max": {"percentOfLimit": 90},
    "oomGroup": True,
}


async def test_a_protected_pod_keeps_its_page_cache_beside_a_hog(node):
    await node.guest.call("write", {f"{ROOT}/memory.max": 96 * MI})
    await node.start_agent()

    async def cache_after_a_hog(revisions):
        trainer, hog = await node.add_pod("trainer", request=40), await node.add_pod("hog")
        await node.applied(*revisions)
        await node.holds(trainer.container, "memory.min", 40 * MI if revisions else 0)
        await node.run(trainer, ("read", 32))
        assert await node.counter(trainer.container, "memory.stat", "file") >= 32 * MI
        await node.run(hog, ("read", 384))
        kept = await node.counter(trainer.container, "memory.stat", "file")
        await node.remove_pod(trainer)
        await node.remove_pod(hog)
        return kept / MI

    policy = memory_policy(workload={"min": {"percentOfRequest": 100}})
    protected = await cache_after_a_hog([await activate(node.cluster, policy)])
    await node.cluster.delete(policy)
    exposed = await cache_after_a_hog([])

    print(f"of 32 MiB of page cache, {protected:.1f} stayed with the policy and {exposed:.1f} without")
    assert protected >= 31
    assert exposed <= 8


async def test_high_throttles_without_a_kill_and_the_stall_guard_acts(node):
    def policy(action):
        return memory_policy(
            action.lower(),
            podSelector={"matchLabels": {"guard": action}},
            workload={"high": {"quantity": "16Mi"}},
            sustainedHighAfter="1s",
            stall={"action": action, "after": "2s", "pressurePercent": 30},
        )

    revisions = [await activate(node.cluster, policy(action)) for action in ("Relieve", "Kill")]
    loader = await node.add_pod("loader", 8, 128, {"guard": "Kill"})
    relieved = await node.add_pod("relieved", 8, 128, {"guard": "Relieve"})
    stopped = await node.add_pod("stopped", 8, 128, {"guard": "Kill"})
    await node.start_agent()
    await node.applied(*revisions)

    churning = await node.start(loader, ("churn", 64))
    assert await node.events(loader, "MemoryThrottled") == [
        "container main is being slowed down at memory.high of 16Mi"
    ]
    assert await node.metric("muster_memory_sustained_high_total") == 1
    assert await node.metric("muster_memory_pod_peak_bytes", pod="loader") < 32 * MI
    assert await node.metric("muster_memory_oom_kills_total") == 0
    assert await node.guest.call("state", churning) == "working"
    await node.remove_pod(loader)

    crawling, doomed = await node.start(relieved, ("hold", 64)), await node.start(stopped, ("hold", 64))
    await node.finished(crawling)
    assert await node.exit_code(doomed) == KILLED
    assert await node.read(f"{relieved.container}/memory.high") == "max"
    status = await node.status(lambda s: s.kills and [p.stalls for p in s.policies] == [1, 1])
    assert ("relieved", "Relieve") in [(stall.pod, stall.action) for stall in status.stalled_pods]
    assert [(kill.pod, kill.cause, kill.limit_bytes) for kill in status.kills] == [("stopped", "Stall", 16 * MI)]
    assert "memory.high was lifted" in (await node.events(relieved, "MemoryStalled"))[0]
    assert await node.counter(ROOT, "memory.events", "oom_kill") == 0
    await node.status(lambda s: s.pressure_percent > 0 and s.policies[0].pressure_percent > 0)


async def test_max_kills_the_whole_container_once_and_each_kill_has_its_cause(node):
    workload = {"max": {"percentOfLimit": 50}, "oomGroup": True}
    revision = await activate(node.cluster, memory_policy(workload=workload))
    trainer = await node.add_pod("trainer", 16, 64, {"muster.dev/pod-group": "train", "muster.dev/generation": "2"})
    stray = await node.add_pod("stray")
    await node.start_agent()
    await node.applied(revision)

    bystanders = [await node.run(trainer), await node.run(trainer)]
    greedy = await node.start(trainer, ("hold", 48))
    assert [await node.exit_code(pid) for pid in (*bystanders, greedy)] == [KILLED] * 3
    [kill] = (await node.status(lambda s: s.kills and s.kills[0].processes >= 3)).kills
    assert (kill.pod_uid, kill.container) == (trainer.obj["metadata"]["uid"], "main")
    assert (kill.cause, kill.limit_bytes, kill.limit_from_policy) == ("OwnLimit", 32 * MI, True)
    assert (kill.pod_group, kill.generation, kill.revision) == ("train", 2, revision)
    assert 30 * MI < kill.peak_bytes < 34 * MI
    assert len(await node.events(trainer, "OOMKilled")) == 1
    assert "memory.max of 32Mi" in (await node.events(trainer, "MemoryMaxReached"))[0]
    assert await node.metric("muster_memory_oom_kills_total", cause="OwnLimit") == 1
    assert await node.metric("muster_memory_max_reached_total") >= 1

    assert await node.exit_code(await node.start(stray, ("hold", 1024))) == KILLED
    await node.status(lambda s: len(s.kills) == 2)

    # A restart counts nothing twice, and finds the kill that it missed although that container is gone.
    await node.stop_agent(signal.SIGKILL)
    await node.restart_container(trainer)
    await node.guest.call("write", {f"{BURSTABLE}/memory.max": 16 * MI})
    assert await node.exit_code(await node.start(trainer, ("hold", 24))) == KILLED
    await node.restart_container(trainer)
    await node.start_agent()
    status = await node.status(lambda s: len(s.kills) > 2)
    causes = [("trainer", "OwnLimit"), ("stray", "Node"), ("trainer", "ParentLimit")]
    assert [(kill.pod, kill.cause) for kill in status.kills] == causes
    assert (status.kills[0], status.totals.kills, status.policies[0].kills) == (kill, 3, 3)
    await node.holds(trainer.container, "memory.max", 32 * MI)


async def test_drift_is_repaired_and_removal_restores_every_file(node):
    pod = await node.add_pod("trainer", 32, 64)
    await node.guest.call("write", {f"{BURSTABLE}/memory.low": MI})
    found = await node.guest.call("settings")
    await node.start_agent()

    status = await node.applied(await activate(node.cluster, memory_policy(mode="Observe", workload=EVERYTHING)))
    assert status.totals.differing == status.totals.cgroups == 4
    assert await node.guest.call("settings") == found

    status = await node.applied(await activate(node.cluster, memory_policy(workload=EVERYTHING)))
    assert (status.totals.differing, find(status.conditions, "InSync").reason) == (0, "Applied")
    applied = await node.guest.call("settings")
    assert applied[f"{ROOT}/memory.min"] == applied[f"{pod.container}/memory.min"] == str(16 * MI)
    assert applied[f"{pod.container}/memory.low"] == "9998336"

    await node.guest.call("write", {f"{ROOT}/memory.min": 0, f"{pod.container}/memory.high": "max"})
    await node.status(lambda s: s.totals.drift_repairs == 2)
    assert await node.guest.call("settings") == applied

    # The kubelet shrinks the container: that is no drift, and it outlasts the policy.
    resized = {f"{pod.container}/memory.max": str(40 * MI)}
    await node.guest.call("write", resized)
    await node.status(lambda s: any(x.desired == str(40 * MI) for cgroup in s.cgroups for x in cgroup.settings))

    # A limit that would kill at once is held back.
    holder = await node.run(pod, ("hold", 20))
    await activate(node.cluster, memory_policy(workload=EVERYTHING | {"max": {"quantity": "8Mi"}}))
    status = await node.status(lambda s: find(s.conditions, "InSync").reason == "LimitBelowUse")
    assert not status.policies[0].applied
    assert await node.guest.call("state", holder) == "done"

    await node.cluster.delete(NODE_MEMORIES, node.name)
    await node.status(lambda s: s.policies)
    await node.cluster.delete(MEMORY_POLICIES, "default")
    await node.applied()
    assert await node.guest.call("settings") == found | resized


async def test_an_agent_killed_while_it_applies_converges_and_an_uninstall_restores(node):
    pods = [await node.add_pod(f"p{number}", 32, 64) for number in range(8)]
    found = await node.guest.call("settings")
    await node.start_agent()
    await node.applied()
    await node.guest.call("kill_at_write", node.agent, pods[0].container)
    revision = await activate(node.cluster, memory_policy(workload=EVERYTHING))
    assert await node.exit_code(node.agent) == KILLED
    halfway = await node.guest.call("settings")

    await node.start_agent()
    status = await node.applied(revision)
    applied = await node.guest.call("settings")
    assert found != halfway != applied
    assert (status.totals.differing, status.totals.drift_repairs) == (0, 0)
    assert {applied[f"{pod.container}/memory.high"] for pod in pods} == {str(48 * MI)}

    assert await node.stop_agent() == 0
    assert await node.guest.call("settings") == applied
    code, said = await node.muster("agent", "restore", "--state-dir", node.state_folder)
    assert (code, said) == (0, f"restored {sum(found[file] != applied[file] for file in found)} values")
    assert await node.guest.call("settings") == found

    await node.start_agent("--daemon-set=muster-system/muster-agent")  # which is not there
    await node.holds(ROOT, "memory.min", 8 * 16 * MI)
    assert await node.stop_agent() == 0
    assert await node.guest.call("settings") == found


async def test_the_drill_shows_all_three_and_leaves_nothing(node):
    found = await node.guest.call("settings")
    code, said = await node.muster("agent", "drill", "--scratch-dir=/run/disk", privileged=True)
    print(said)
    assert (code, said.count(" works ")) == (0, 3)
    assert await node.guest.call("settings") == found


async def next_run(node, job, generation):
    """Starts the one Pod of that run, once kube-scheduler has bound it."""

    async def bound():
        return [pod for pod in await job.pods() if generation_of(pod) == generation and "nodeName" in pod["spec"]]

    return await node.admit((await node.until(bound, f"run {generation}"))[0])


async def roll_out(node, **workload):
    """Starts the agent and the operator, and lets them bring a first revision to the node."""
    await let_agents_read_revisions(node.cluster, "default")
    await node.start_agent()
    await node.cluster.operator.start("--oom-backoff=1s", "--bind-timeout=5m")
    await node.cluster.add(queue_with_memory(gpus=8), rolled_policy({"soak": "1ms"}, workload=workload))
    return (await rollout_in(node.cluster, "Complete", patience=90))["activeRevision"]


async def test_a_group_kill_reaches_the_pod_group_and_starts_no_storm(node):
    revision = await roll_out(node, max={"percentOfLimit": 50}, oomGroup=True)
    job = await node.cluster.submit(limited("train", pods=1, memory="64Mi"))
    for generation in (1, 2):
        trainer = await next_run(node, job, generation)
        await node.holds(trainer.container, "memory.max", 32 * MI)
        await node.holds(trainer.container, "memory.oom.group", 1)
        processes = [await node.run(trainer), await node.start(trainer, ("hold", 48))]
        assert [await node.exit_code(pid) for pid in processes] == [KILLED] * 2
        assert await node.counter(trainer.container, "memory.events", "oom_group_kill") == 1
        await node.status(lambda s, runs=generation: len(s.kills) == runs)
        await node.report_oom_killed(trainer)

    await job.condition("Finished", reason="RepeatedOutOfMemory")
    await job.ended("Failed")
    for kill in await recorded_kills(job, "OwnLimit", "OwnLimit"):
        assert (kill["container"], kill["limitBytes"], kill["revision"]) == ("main", 32 * MI, revision)
        assert 30 * MI < kill["peakBytes"] < 34 * MI
    assert len(await job.ever_bound()) == 2


async def test_a_bad_revision_stops_at_the_canary_and_is_rolled_back(node):
    cluster = node.cluster
    good = await roll_out(node, max={"percentOfLimit": 75}, oomGroup=True)
    job = await cluster.submit(limited("train", pods=1, memory="64Mi"))
    trainer, neighbour = await next_run(node, job, 1), await node.add_pod("neighbour", 16, 64)
    await cluster.add(nodes(1, gpus=0, prefix="other"))
    await tell(cluster, "other0", entry(good))
    await node.status(lambda s: s.policies[0].pods == 2)

    edit = {"workload": {"max": {"percentOfLimit": 25}}, "rollout": {"soak": "1h"}}
    await cluster.patch(MEMORY_POLICIES, POLICY, {"spec": edit})
    trial = MemoryPolicyStatus.model_validate(await rollout_in(cluster, "Canary", nodes=[node.name]))
    assert trial.revision_on("other0") == good
    for pod in (trainer, neighbour):
        await node.holds(pod.container, "memory.max", 16 * MI)
    assert await node.exit_code(await node.start(trainer, ("hold", 32))) == KILLED
    await node.report_oom_killed(trainer)

    stopped = await rollout_in(cluster, "RolledBack", patience=90, step=0)
    assert (stopped["activeRevision"], stopped["rollout"]["reason"]) in {(good, "KillsRose"), (good, "PressureRose")}
    assert await node.read(f"{neighbour.container}/memory.max") == str(48 * MI)
    await job.event("OutOfMemory", containing="Run 1 is stopped")
    await node.remove_pod(trainer)
    trainer = await next_run(node, job, 2)
    await node.holds(trainer.container, "memory.max", 48 * MI)
    await node.run(trainer, ("hold", 32))
    [kill] = await recorded_kills(job, "OwnLimit")
    assert (kill["revision"], kill["excused"]) == (trial.rollout.revision, True)

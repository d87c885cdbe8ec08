"""Who may start, and when. Each rule sees one object before and after a change, and yields what is wrong."""

import re

from soak.judge.world import (
    admission,
    annotation,
    condition,
    generation,
    is_gated,
    is_single,
    is_ungating,
    label,
    least_pods,
    name,
    namespace,
    owner,
    status,
    uid,
)


def pods_are_born_gated_and_admitted(world, before, pod):
    if before or not (owner(pod) or is_single(pod)):
        return
    if not is_gated(pod):
        yield "admitted-first", f"Pod {name(pod)} was born without the gate"
    if is_single(pod):
        return
    states = world.ever("Workload", f"{namespace(pod)}/{annotation(pod, 'workload')}")
    if not any(owner(state) == owner(pod) and _is_admitted(state, generation(pod)) for state in states):
        yield "admitted-first", f"Pod {name(pod)} was born before run {generation(pod)} was admitted"


def members_join_only_the_admitted_run(world, before, pod):
    if not is_ungating(before, pod):
        return
    workload = world.workload_of(pod)
    if not workload or not admission(workload) or not condition(workload, "Admitted"):
        yield "admitted-first", f"Pod {name(pod)} was ungated without an admission"
        return
    if not _is_admitted(workload, generation(pod)):
        yield "one-generation", f"Pod {name(pod)} of run {generation(pod)} joined run {status(workload)['generation']}"
    for other, member in world.running_members():
        if member.workload == uid(workload) and member.generation != generation(pod):
            yield "one-generation", f"Pod {name(pod)} was ungated while {name(other)} of another run was there"


def gangs_start_whole(world, before, pod):
    if not is_ungating(before, pod) or not (workload := world.workload_of(pod)) or not admission(workload):
        return
    run = uid(workload), generation(pod)
    if run in world.notes["started"]:
        return
    world.notes["started"][run] = True
    least = min(_least(world, state) for state in world.lately("Workload", name(workload)) if state)
    least -= len(world.succeeded[annotation(pod, "workload"), owner(pod)]) if owner(pod) else 0
    places = sum(node["count"] for part in admission(workload)["podSetAssignments"] for node in part.get("nodes", ()))
    mates = {uid(other) for other in world.all_lately("Pod") if _gang(other) == _gang(pod)}
    if min(places, len(mates)) < least:
        yield "whole-gang", f"{name(workload)} needs {least}, and began with {len(mates)} Pods and {places} places"


def quota_outlasts_the_pods(world, before, workload):
    if admission(before) and not admission(workload) and not condition(workload, "Finished"):
        for pod, member in world.running_members():
            if member.workload == uid(workload):
                yield "charged-until-gone", f"{name(workload)} gave its quota back while Pod {name(pod)} was there"


def checks_come_first(world, before, workload):
    if not condition(workload, "Admitted") or condition(before, "Admitted"):
        return
    if not admission(workload):
        yield "admitted-first", f"{name(workload)} is admitted without quota"
        return
    ready = {entry["name"] for entry in status(workload).get("admissionChecks", ()) if entry["state"] == "Ready"}
    queues = filter(None, world.lately("ClusterQueue", admission(workload)["clusterQueue"]))
    asked = [
        {c["name"] for c in q["spec"].get("admissionChecksStrategy", {}).get("admissionChecks", ())} for q in queues
    ]
    if asked and all(checks - ready for checks in asked):
        yield "checks-ready", f"{name(workload)} was admitted before {', '.join(sorted(asked[-1] - ready))} was Ready"


def verdicts_answer_their_own_question(world, before, workload):
    answered = world.notes["answered"].setdefault(uid(workload), set())
    for verdict in status(workload).get("verdicts", ()):
        checks = world.ever("AdmissionCheck", verdict["check"])
        is_outside = checks and "controllerName" in checks[-1]["spec"]
        if is_outside and verdict["state"] == "Ready" and (verdict["check"], verdict["version"]) not in answered:
            yield "fresh-verdict", f"{name(workload)} took Ready from {verdict['check']} for a question not answered so"
    entries = status(workload).get("admissionChecks", ())
    answered |= {(entry["name"], entry.get("version")) for entry in entries if entry["state"] == "Ready"}
    if status(workload).get("generation", 0) < status(before).get("generation", 0):
        yield "one-generation", f"the generation of {name(workload)} went back"


def victims_make_room_for_somebody(world, before, workload):
    preempted = condition(workload, "Preempted")
    if not preempted or condition(before, "Preempted"):
        return
    keepers = [w for w in world.all_lately("Workload") if "nomination" in status(w) and uid(w) != uid(workload)]
    if preempted["reason"] == "InClusterQueue":
        lowest = min(state["spec"].get("priority", 0) for state in world.lately("Workload", name(workload)) if state)
        keepers = [keeper for keeper in keepers if keeper["spec"].get("priority", 0) > lowest]
    if not keepers:
        yield "preempted-for-somebody", f"{name(workload)} was preempted, and no room is kept for one with the right"


def runs_are_released_once(world, before, job):
    if before and before["spec"].get("suspend") and not job["spec"].get("suspend"):
        run = uid(job), label(job["spec"]["template"], "generation")
        if run in world.notes["released"]:
            yield "released-once", f"run {run[1]} of Job {name(job)} was released twice"
        world.notes["released"][run] = True


def nothing_is_held_back(world, before, obj):
    if any("muster" in finalizer for finalizer in obj["metadata"].get("finalizers", ())):
        yield "no-finalizers", f"{name(obj)} has a finalizer of Muster's"


def strangers_are_left_alone(world, before, pod):
    is_stranger = before and not owner(before) and not label(before, "pod-group") and not is_single(before)
    if is_stranger and any(before["metadata"].get(f) != pod["metadata"].get(f) for f in ("labels", "annotations")):
        yield "strangers-untouched", f"Pod {name(pod)} is in no queue, and was marked"


def tenants_stay_private(world, before, workload):
    """The soak's jobs are named after their namespace."""
    for each in status(workload).get("conditions", ()):
        if set(re.findall(r"\bteam-\w\b", each["message"])) - {namespace(workload)}:
            yield "private-names", f"{name(workload)} is told: {each['message']}"


def _is_admitted(workload, run):
    return bool(condition(workload, "Admitted")) and status(workload).get("generation") == run


def _least(world, workload):
    if groups := [g for g in world.all_lately("PodGroup") if uid(g) == owner(workload)]:
        return groups[-1]["spec"]["schedulingPolicy"]["gang"]["minCount"]
    return min((least_pods(job) for job in world.all_lately("Job") if uid(job) == owner(workload)), default=0)


def _gang(pod):
    return (owner(pod), generation(pod)) if owner(pod) else (namespace(pod), label(pod, "pod-group"))


RULES = (
    ("Pod", pods_are_born_gated_and_admitted),
    ("Pod", members_join_only_the_admitted_run),
    ("Pod", gangs_start_whole),
    ("Pod", strangers_are_left_alone),
    ("Workload", quota_outlasts_the_pods),
    ("Workload", checks_come_first),
    ("Workload", verdicts_answer_their_own_question),
    ("Workload", victims_make_room_for_somebody),
    ("Workload", tenants_stay_private),
    ("Job", runs_are_released_once),
    *((kind, nothing_is_held_back) for kind in ("Job", "Pod", "Workload")),
)

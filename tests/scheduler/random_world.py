"""A World where random things happen, and where every decision is audited as it is committed."""

import hashlib
import random

import msgspec
from msgspec.structs import replace

from muster.scheduler.changes import ChangeKind
from muster.scheduler.config import Fungibility, PreemptionInfo, QueueStop, SchedulerConfig, VictimPriorities
from muster.scheduler.decisions import Admit, Evict, Explain, Nominate, Replan
from muster.scheduler.reasons import Preempted
from tests.scheduler import audit
from tests.scheduler.builders import cohort, gang, node, pod_set, queue, stranger, sweep
from tests.scheduler.plain import JudgedScheduler, plain_twin
from tests.scheduler.world import World

QUEUES = ("a", "b", "c")
RESERVE_AFTER = 60.0
NODES = {f"n{index}": ("a100" if index > 3 else "h100", f"r{index // 2}") for index in range(6)}


class RandomWorld(World):
    scheduler_kind = JudgedScheduler

    def __init__(self, rng):
        super().__init__(policy=SchedulerConfig(fair_sharing=rng.random() < 0.3, refresh_after=rng.choice([None, 2.0])))
        self._preemptors = set()
        self.put([node(name, 8, *NODES[name]) for name in NODES], [_random_queue(rng, name) for name in QUEUES])
        self.change_cohort(rng)
        for _ in range(3):
            self.arrive(rng)
            self.step()

    def arrive(self, rng):
        for _ in range(rng.randint(1, 3)):
            pods, gpus = rng.choice([1, 1, 2, 2, 3, 5]), rng.choice([1, 2, 4, 4, 8])
            least = rng.randint(1, pods) if rng.random() < 0.3 else None
            pod_sets = (pod_set(pods, gpus, least=least, within=rng.choice(["", "", "", "rack"])),)
            if rng.random() < 0.1:
                pod_sets += (pod_set(1, 2, name="leader"),)
            name = f"w{rng.randrange(40)}"
            if not any(workload.key.name == name for workload in self.all(ChangeKind.WORKLOAD)):
                terms = {"priority": rng.randint(0, 2), "run_time": rng.choice([None, 30.0, 300.0])}
                to, kind = rng.choice(QUEUES), rng.random()
                if kind < 0.8:
                    self.enqueue(gang(name, to=to, pod_sets=pod_sets, divisible=kind < 0.15, **terms))
                else:
                    self.enqueue(sweep(name, 2 * pods, gpus, to=to, **terms))

    def start(self, rng):
        for name in self.running:
            if self[name].admission.ask == self[name].ask and rng.random() < 0.8:
                rng.choice([self.bind, self.bind, self.pin])(name)

    def end(self, rng):
        for workload in _one(rng, self.all(ChangeKind.WORKLOAD)):
            self.delete(workload, self.pods(workload.key.name) if rng.random() < 0.6 else [])

    def let_one_go(self, rng):
        for name in _one(rng, self.leavers()):
            if rng.random() < 0.3:
                self.delete(self.surplus(name)[:1])
            else:
                self.let_go(name)

    def lose_pod(self, rng):
        self.delete(_one(rng, self.all(ChangeKind.POD)))

    def add_stranger(self, rng):
        self.put(stranger(rng.choice(list(NODES)), rng.choice([1, 4, 8])))

    def change_node(self, rng):
        name = rng.choice(list(NODES))
        if (lost := self.get(ChangeKind.NODE, name)) and rng.random() < 0.4:
            self.delete(
                lost, [pod for pod in self.all(ChangeKind.POD) if pod.occupant.node == name and rng.random() < 0.7]
            )
        else:
            self.put(node(name, 8, *NODES[name], unschedulable=rng.random() < 0.3))

    def change_queue(self, rng):
        self.put(_random_queue(rng, rng.choice(QUEUES)))

    def change_cohort(self, rng):
        limits = {"borrow": rng.choice([None, None, 8]), "lend": rng.choice([None, None, 4])}
        self.put(cohort("left", rng.choice([0, 0, 8]), parent=rng.choice(["all", "all", ""]), **limits))

    def edit(self, rng):
        for workload in _one(rng, self.all(ChangeKind.WORKLOAD)):
            name, pods = workload.key.name, rng.randint(1, 4)
            if rng.random() < 0.3:
                self.put(replace(workload, priority=rng.randint(0, 2)))
            elif rng.random() < 0.3:
                main = replace(workload.pod_sets[0], shape=pod_set(gpus=rng.choice([1, 2, 4, 8])).shape)
                if not self.pods(name):
                    self.put(replace(workload, pod_sets=(main, *workload.pod_sets[1:]), ask=f"{workload.ask}+"))
            else:
                self.resize(name, pods, rng.choice([pods, 1]))
                self.delete([pod for pod in self.pods(name) if pod.member.pod_set == "main"][pods:])

    def pass_time(self, rng):
        self.now += rng.choice([1, 20, 100])

    def crash(self, rng):
        self.restart(rng.shuffle)

    def calm_down(self, rng):
        """Left alone, evictions come to an end."""
        self.settle()

    def drain(self):
        """Once the nodes are well and every run ends in its turn, nobody is left who was told only to wait."""
        self.delete([pod for pod in self.all(ChangeKind.POD) if not pod.member])
        self.put([node(name, 8, *NODES[name]) for name in NODES])
        while running := self.settle().running:
            self.delete([[self[name], self.pods(name)] for name in running])
        stuck = [w.key for w in self.all(ChangeKind.WORKLOAD) if self.scheduler.waiting(w.key).is_transient]
        assert not stuck, f"{stuck} wait on an idle cluster"
        assert not self.scheduler.state.ledger.used, "quota is still charged"

    def decide(self):
        decisions = super().decide()
        self._check_usage()
        self._check_victims_were_enough()
        for workload in () if self.scheduler.is_behind else self.all(ChangeKind.WORKLOAD):
            if not workload.admission:
                assert self.scheduler.waiting(workload.key), f"{workload.key} waits without a reason"
                assert self.reasons[workload.key].words()
        return decisions

    def commit(self, decision):
        cause = decision.reason if isinstance(decision, Evict) else getattr(decision, "preempted", None)
        if not isinstance(cause, Preempted):
            self._check_victims_were_enough()
        if isinstance(decision, Explain):
            super().commit(decision)
            return
        workload, before, promises = self[decision.key.name], audit.usage(self), self._good_promises()
        super().commit(decision)
        if isinstance(decision, Admit | Replan):
            self._check_admission(workload, decision, before)
            if (
                workload.nomination
                and isinstance(decision, Replan)
                and decision.admission.count > workload.admission.count
            ):
                return  # Its nomination, which it has just used, ends with the next decision.
            broken = promises - self._good_promises() - {workload.key}
            assert not broken, f"{workload.key} took what was nominated for {broken}"
        if isinstance(cause, Preempted):
            assert isinstance(decision, Evict) or workload.divisible, "a gang was preempted in part"
            self._check_policy(self[cause.by.name], workload)
            self._preemptors.add(cause.by)

    def _check_usage(self):
        used = self.scheduler.state.ledger.used
        charged = {(name, flavor): gpus for name in used for (flavor, _), gpus in used[name].items()}
        assert charged == +audit.usage(self).quota

    def _check_victims_were_enough(self):
        preemptors, self._preemptors = self._preemptors, set()
        assert not preemptors or preemptors <= self._good_promises(), f"{preemptors} evicted in vain"

    def _check_admission(self, workload, decision, before):
        after, admission = audit.usage(self), decision.admission
        assert audit.affords(self, before.quota, after.quota), f"{workload.key} exceeds quota"
        for name in after.on_nodes - before.on_nodes:
            assert audit.free_gpus(self, after.on_nodes, name) >= 0, f"{workload.key} overfills {name}"
            assert not self.get(ChangeKind.NODE, name).unschedulable
        for asked, assignment in self[workload.key.name].parts():
            places = [NODES[name] for name, _ in assignment.places]
            assert {model for model, _ in places} <= {assignment.per_pod[0][0]}
            assert not asked.spanning.required or len({rack for _, rack in places}) <= 1, "a gang spans racks"
            if isinstance(decision, Admit):
                assert asked.min_count <= assignment.planned == assignment.count <= asked.count, "a gang is not whole"
        if isinstance(decision, Admit):
            assert self.get(ChangeKind.CLUSTER_QUEUE, admission.queue).stop is QueueStop.NONE
            assert not self.pods(workload.key.name), "Pods of an earlier run would join this one"

    def _check_policy(self, preemptor, victim):
        policy = self.get(ChangeKind.CLUSTER_QUEUE, preemptor.local_queue).preemption
        scope = policy.within_queue if victim.admission.queue == preemptor.local_queue else policy.reclaim
        newer = victim.priority == preemptor.priority and victim.submitted > preemptor.submitted
        assert scope is not VictimPriorities.NEVER
        assert (
            scope is VictimPriorities.ANY
            or victim.priority < preemptor.priority
            or (newer and scope is VictimPriorities.LOWER_OR_NEWER)
        )

    def _good_promises(self):
        """The preemptors that will fit, beside all the others, once those who are leaving have left."""
        promised = {w.key: w.nomination.admission for w in self.all(ChangeKind.WORKLOAD) if _preempts(w)}
        if not promised:
            return set()
        held, good = audit.usage(self, leavers=False), set()
        for admission in promised.values():
            held.add(admission)
        for key, admission in promised.items():
            if audit.fits(self, held.add(admission, -1), admission):
                good.add(key)
            held.add(admission)
        return good

    def check_nothing_was_missed(self):
        """The plain scheduler tries every waiter. It may move a nomination sooner, and then the two differ rightly."""
        for decision in plain_twin(self).decide(self.now):
            if isinstance(decision, Nominate) and (self[decision.key.name].nomination or self._is_put_off(decision)):
                return
            assert isinstance(decision, Explain), f"the running Scheduler missed {decision}"
            assert all(self.scheduler.waiting(key).rejected == decision.waiting.rejected for key in decision.keys)

    def _is_put_off(self, decision):
        table = self.scheduler.attempts.prefilter.table
        alarm = table.rows.alarm[self.scheduler.pending.class_of(decision.key).rows[0]]
        return not decision.nomination.preempting and alarm <= self.now + RESERVE_AFTER / 4

    def happen(self, event, rng):
        event(self, rng)
        if rng.random() < 0.8:
            self.decide()
            self.check_nothing_was_missed()


EVENTS = {
    RandomWorld.arrive: 6,
    RandomWorld.start: 5,
    RandomWorld.end: 5,
    RandomWorld.let_one_go: 4,
    RandomWorld.pass_time: 3,
    RandomWorld.edit: 2,
    RandomWorld.lose_pod: 2,
    RandomWorld.add_stranger: 1,
    RandomWorld.change_node: 1,
    RandomWorld.change_queue: 1,
    RandomWorld.change_cohort: 1,
    RandomWorld.crash: 1,
    RandomWorld.calm_down: 1,
}


def history(seed, steps=60, kind=RandomWorld):
    rng = random.Random(seed)
    world = kind(rng)
    for event in rng.choices(list(EVENTS), list(EVENTS.values()), k=steps):
        world.happen(event, rng)
    world.drain()
    return world


def fingerprint(seeds):
    return hashlib.sha256(msgspec.json.encode([history(seed).decisions for seed in seeds])).hexdigest()


def _preempts(workload):
    return workload.nomination and workload.nomination.preempting and (not workload.admission or workload.remainder())


def _one(rng, values):
    return [rng.choice(values)] if values else []


def _random_queue(rng, name):
    reclaim = rng.choice([VictimPriorities.NEVER, VictimPriorities.LOWER, VictimPriorities.ANY, VictimPriorities.ANY])
    preemption = PreemptionInfo(
        within_queue=rng.choice([VictimPriorities.NEVER, VictimPriorities.LOWER, VictimPriorities.LOWER_OR_NEWER]),
        reclaim=reclaim,
        while_borrowing=VictimPriorities.NEVER
        if reclaim is VictimPriorities.NEVER
        else rng.choice([VictimPriorities.NEVER, VictimPriorities.LOWER]),
    )
    strict = rng.random() < 0.25
    return queue(
        name,
        {flavor: rng.choice([0, 4, 8, 12, 16]) for flavor in rng.choice([["h100"], ["h100", "a100"]])},
        borrow=rng.choice([None, None, None, 8]),
        lend=rng.choice([None, None, None, 4]),
        cohort=rng.choice(["all", "all", "all", "left", "left", ""]),
        strict=strict,
        stop=rng.choices(list(QueueStop), [30, 1, 1])[0],
        fungibility=Fungibility(*(rng.random() < 0.4 for _ in range(3))),
        preemption=preemption,
        weight=rng.choice([None] * 10 + [0.0, 2.0]),
        orders_by_past_use=not strict and rng.random() < 0.2,
        reserve_after=rng.choice([None, RESERVE_AFTER]),
        priority_per_hour=rng.choice([0, 0, 60]),
    )

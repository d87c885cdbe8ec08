"""Simulates the cluster around the scheduler: jobs arrive, Pods start the moment they are admitted, and runs end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import inf

from msgspec.structs import replace

from muster.api.wire import BadInputError, Key
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.decisions import Admit, Evict, Replan
from muster.scheduler.placement.values import Occupant, PodShape, Spanning
from muster.scheduler.virtual_time import VirtualTime
from muster.scheduler.workloads import PodCharge, PodInfo, PodSetInfo, WorkloadInfo
from muster.simulation.results import JobEnd, JobRecord, SimulationResult
from muster.simulation.scenario import Scenario
from muster.simulation.trace import Trace, TraceJob

POD_SET = "main"


@dataclass(frozen=True, slots=True)
class Assumptions:
    """What neither the manifests nor the trace say."""

    policy: SchedulerConfig = field(default_factory=SchedulerConfig)
    gpu_resource: str = "nvidia.com/gpu"
    grace_period: float = 30.0
    checkpoint_every: float | None = None


@dataclass(slots=True, eq=False)
class _SimulatedJob:
    """`done` and `saved` (at the last checkpoint) are work, in seconds at the full size. `ran` is wall time."""

    record: JobRecord
    workload: WorkloadInfo
    saved: float = 0.0
    done: float = 0.0
    ran: float = 0.0
    as_of: float = 0.0
    pods: dict[str, str] = field(default_factory=dict)
    stopping: bool = False


def simulate(scenario: Scenario, trace: Trace, assumptions: Assumptions) -> SimulationResult:
    return _SimulatedCluster(scenario, trace, assumptions).run()


class _SimulatedCluster:
    def __init__(self, scenario: Scenario, trace: Trace, assumptions: Assumptions) -> None:
        self._assumptions, self._scenario = assumptions, scenario
        # Reasons are read once, at the end.
        self._time = VirtualTime(replace(assumptions.policy, refresh_after=None), scenario.changes())
        self._scheduler = self._time.scheduler
        self._result = SimulationResult.empty(scenario, assumptions.gpu_resource)
        self._jobs: dict[Key, _SimulatedJob] = {}
        for job in trace.jobs:
            try:
                self._add_job(job, job.submitted - trace.jobs[0].submitted)
            except BadInputError as error:
                raise BadInputError(f"{trace.source}:{job.line}: {error}") from None

    def run(self) -> SimulationResult:
        while self._time.next_event() < inf:
            self._time.advance()
            while self._carry_out_decisions():
                pass
        for key, sim in self._jobs.items():
            if sim.record.outcome is JobEnd.STUCK and (waiting := self._scheduler.waiting(key)):
                sim.record.reason = waiting.words()
        self._result.end = self._time.now
        return self._result

    def _add_job(self, job: TraceJob, submitted: float) -> None:
        local = self._scenario.local_queue_of(job)
        wanted = {"cpu": job.cpu_per_pod, "memory": job.memory_per_pod}
        wanted[self._assumptions.gpu_resource] = job.gpus_per_pod
        shape = PodShape(local.key.namespace, tuple(sorted(item for item in wanted.items() if item[1])))
        spanning = Spanning(job.required_topology, job.preferred_topology)
        workload = WorkloadInfo(
            # Names in a trace may repeat, and jobs of one instant keep the order of their rows.
            key=Key(local.key.namespace, f"{len(self._jobs):09}"),
            local_queue=local.key.name,
            pod_sets=(PodSetInfo(POD_SET, shape, job.pods, job.min_pods or job.pods, spanning=spanning),),
            priority=self._scenario.priority_of(job),
            submitted=submitted,
            run_time=job.max_run_time,
        )
        record = self._result.add_job(job, local.cluster_queue, submitted)
        sim = self._jobs[workload.key] = _SimulatedJob(record, workload)
        self._schedule(sim, submitted, self._enqueue)

    def _schedule(self, sim: _SimulatedJob, at: float, event: Callable[[_SimulatedJob], None]) -> None:
        """A job has one event ahead of it, so this cancels the earlier one."""
        self._time.schedule(sim, at, partial(event, sim))

    def _carry_out_decisions(self) -> bool:
        keys = dict.fromkeys(each.key for each in self._time.cycle() if isinstance(each, Admit | Replan | Evict))
        for key in keys:
            sim, workload = self._jobs[key], self._scheduler.workloads[key]
            if not workload.evicting:
                self._start_pods(sim, workload)
            elif sim.pods:
                self._preempt(sim)
            else:
                self._scheduler.apply(self._pending(sim))
        return bool(keys)

    def _enqueue(self, sim: _SimulatedJob) -> None:
        self._result.add_gpus(sim.record, self._time.now, waiting=sim.record.job.gpus)
        self._scheduler.apply(self._pending(sim))

    def _pending(self, sim: _SimulatedJob) -> WorkloadInfo:
        limit = sim.workload.run_time
        return sim.workload if limit is None else replace(sim.workload, run_time=limit - sim.ran)

    def _start_pods(self, sim: _SimulatedJob, workload: WorkloadInfo) -> None:
        assert workload.admission
        record, job, before = sim.record, sim.record.job, len(sim.pods)
        (assignment,) = workload.admission.assignments
        self._catch_up(sim)
        member = PodCharge(workload.key, POD_SET, workload.admission.queue, assignment.per_pod)
        for node in assignment.open_places(sim.pods.values()):
            uid = f"{workload.key.name}-{len(sim.pods)}"
            sim.pods[uid] = node
            self._scheduler.apply(PodInfo(uid, Occupant(node, workload.pod_sets[0].shape), member))
        self._time.start(workload.key)
        held = (len(sim.pods) - before) * job.gpus_per_pod
        self._result.add_gpus(record, self._time.now, held=held, waiting=0 if before else -job.gpus)
        if record.started is None:
            record.started = self._time.now
        needed = max(0.0, job.duration - sim.done) * job.pods / len(sim.pods)
        allowed = inf if job.max_run_time is None else max(0.0, job.max_run_time - sim.ran)
        outcome = JobEnd.FINISHED if needed <= allowed + 1e-6 else JobEnd.TIMED_OUT
        self._schedule(sim, self._time.now + min(needed, allowed), partial(self._end, outcome=outcome))

    def _catch_up(self, sim: _SimulatedJob) -> None:
        if sim.pods:
            sim.done += (self._time.now - sim.as_of) * len(sim.pods) / sim.record.job.pods
            sim.ran += 0.0 if sim.stopping else self._time.now - sim.as_of
        sim.as_of = self._time.now

    def _preempt(self, sim: _SimulatedJob) -> None:
        self._catch_up(sim)
        if every := self._assumptions.checkpoint_every:
            sim.saved = sim.done - sim.done % every
        sim.stopping = True
        sim.record.preempted_at.append(self._time.now)
        self._schedule(sim, self._time.now + self._assumptions.grace_period, self._requeue)

    def _requeue(self, sim: _SimulatedJob) -> None:
        self._stop_pods(sim)
        sim.record.lost_gpu_seconds += (sim.done - sim.saved) * sim.record.job.gpus
        sim.done, sim.stopping = sim.saved, False
        sim.workload = replace(sim.workload, preempted_at=self._time.now)
        self._enqueue(sim)

    def _end(self, sim: _SimulatedJob, outcome: JobEnd) -> None:
        self._stop_pods(sim)
        self._time.finish(sim.workload.key)
        sim.record.outcome = outcome

    def _stop_pods(self, sim: _SimulatedJob) -> None:
        self._catch_up(sim)
        self._result.add_gpus(sim.record, self._time.now, held=-len(sim.pods) * sim.record.job.gpus_per_pod)
        self._time.delete_pods(sim.pods)
        sim.pods = {}

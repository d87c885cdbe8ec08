"""Plays the cluster's part around the scheduler: jobs arrive, Pods start the moment they are admitted, and runs end."""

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
    """A job on its way. Work is counted in seconds at the full size."""

    fate: JobRecord
    ask: WorkloadInfo
    saved: float = 0.0
    done: float = 0.0
    ran: float = 0.0
    as_of: float = 0.0
    pods: dict[str, str] = field(default_factory=dict)
    stopping: bool = False


def simulate(scenario: Scenario, trace: Trace, assumptions: Assumptions) -> SimulationResult:
    return _SimulatedCluster(scenario, trace, assumptions).play()


class _SimulatedCluster:
    def __init__(self, scenario: Scenario, trace: Trace, assumptions: Assumptions) -> None:
        self._assumptions, self._scenario = assumptions, scenario
        # Reasons are read once, at the end.
        self._time = VirtualTime(replace(assumptions.policy, refresh_after=None), scenario.changes())
        self._scheduler = self._time.scheduler
        self._history = SimulationResult.before(scenario, assumptions.gpu_resource)
        self._tasks: dict[Key, _SimulatedJob] = {}
        for job in trace.jobs:
            try:
                self._enter(job, job.submitted - trace.jobs[0].submitted)
            except BadInputError as error:
                raise BadInputError(f"{trace.source}:{job.line}: {error}") from None

    def play(self) -> SimulationResult:
        while self._time.next_event() < inf:
            self._time.advance()
            while self._carry_out_decisions():
                pass
        for key, task in self._tasks.items():
            if task.fate.outcome is JobEnd.STUCK and (waiting := self._scheduler.waiting(key)):
                task.fate.reason = waiting.words()
        self._history.end = self._time.now
        return self._history

    def _enter(self, job: TraceJob, submitted: float) -> None:
        local = self._scenario.local_queue_of(job)
        wanted = {"cpu": job.cpu_per_pod, "memory": job.memory_per_pod}
        wanted[self._assumptions.gpu_resource] = job.gpus_per_pod
        shape = PodShape(local.key.namespace, tuple(sorted(item for item in wanted.items() if item[1])))
        spanning = Spanning(job.required_topology, job.preferred_topology)
        ask = WorkloadInfo(
            # Names in a trace may repeat, and jobs of one instant keep the order of their rows.
            key=Key(local.key.namespace, f"{len(self._tasks):09}"),
            local_queue=local.key.name,
            pod_sets=(PodSetInfo(POD_SET, shape, job.pods, job.min_pods or job.pods, spanning=spanning),),
            priority=self._scenario.priority_of(job),
            submitted=submitted,
            run_time=job.max_run_time,
        )
        task = self._tasks[ask.key] = _SimulatedJob(self._history.enter(job, local.cluster_queue, submitted), ask)
        self._plan(task, submitted, self._join_line)

    def _plan(self, task: _SimulatedJob, at: float, event: Callable[[_SimulatedJob], None]) -> None:
        """A job has one event ahead of it, so this cancels the earlier one."""
        self._time.schedule(task, at, partial(event, task))

    def _carry_out_decisions(self) -> bool:
        keys = dict.fromkeys(each.key for each in self._time.cycle() if isinstance(each, Admit | Replan | Evict))
        for key in keys:
            task, workload = self._tasks[key], self._scheduler.workloads[key]
            if not workload.evicting:
                self._start_pods(task, workload)
            elif task.pods:
                self._preempt(task)
            else:
                self._scheduler.apply(self._waiter(task))
        return bool(keys)

    def _join_line(self, task: _SimulatedJob) -> None:
        self._history.record(task.fate, self._time.now, waiting=task.fate.job.gpus)
        self._scheduler.apply(self._waiter(task))

    def _waiter(self, task: _SimulatedJob) -> WorkloadInfo:
        limit = task.ask.run_time
        return task.ask if limit is None else replace(task.ask, run_time=limit - task.ran)

    def _start_pods(self, task: _SimulatedJob, workload: WorkloadInfo) -> None:
        assert workload.admission
        fate, job, before = task.fate, task.fate.job, len(task.pods)
        (assignment,) = workload.admission.assignments
        self._catch_up(task)
        member = PodCharge(workload.key, POD_SET, workload.admission.queue, assignment.per_pod)
        for node in assignment.open_places(task.pods.values()):
            uid = f"{workload.key.name}-{len(task.pods)}"
            task.pods[uid] = node
            self._scheduler.apply(PodInfo(uid, Occupant(node, workload.pod_sets[0].shape), member))
        self._time.start(workload.key)
        held = (len(task.pods) - before) * job.gpus_per_pod
        self._history.record(fate, self._time.now, held=held, waiting=0 if before else -job.gpus)
        if fate.started is None:
            fate.started = self._time.now
        needed = max(0.0, job.duration - task.done) * job.pods / len(task.pods)
        allowed = inf if job.max_run_time is None else max(0.0, job.max_run_time - task.ran)
        if needed <= allowed + 1e-6:
            self._plan(task, self._time.now + min(needed, allowed), self._finish)
        else:
            self._plan(task, self._time.now + allowed, self._time_out)

    def _catch_up(self, task: _SimulatedJob) -> None:
        if task.pods:
            task.done += (self._time.now - task.as_of) * len(task.pods) / task.fate.job.pods
            task.ran += 0.0 if task.stopping else self._time.now - task.as_of
        task.as_of = self._time.now

    def _preempt(self, task: _SimulatedJob) -> None:
        self._catch_up(task)
        if every := self._assumptions.checkpoint_every:
            task.saved = task.done - task.done % every
        task.stopping = True
        task.fate.preempted_at.append(self._time.now)
        self._plan(task, self._time.now + self._assumptions.grace_period, self._requeue)

    def _requeue(self, task: _SimulatedJob) -> None:
        self._stop_pods(task)
        task.fate.lost_gpu_seconds += (task.done - task.saved) * task.fate.job.gpus
        task.done, task.stopping = task.saved, False
        self._join_line(task)

    def _finish(self, task: _SimulatedJob) -> None:
        self._end(task, JobEnd.FINISHED)

    def _time_out(self, task: _SimulatedJob) -> None:
        self._end(task, JobEnd.TIMED_OUT)

    def _end(self, task: _SimulatedJob, outcome: JobEnd) -> None:
        self._stop_pods(task)
        self._time.finish(task.ask.key)
        task.fate.outcome = outcome

    def _stop_pods(self, task: _SimulatedJob) -> None:
        self._catch_up(task)
        self._history.record(task.fate, self._time.now, held=-len(task.pods) * task.fate.job.gpus_per_pod)
        self._time.delete_pods(task.pods)
        task.pods = {}

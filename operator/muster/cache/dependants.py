"""Finds the Workloads to reconcile when an object that many refer to changes, such as a queue or a PriorityClass."""

from collections.abc import Iterable, Iterator, Mapping

from muster.api import resources
from muster.api.resources import Resource
from muster.api.wire import Key
from muster.cache.config_store import ConfigStore, check_rules
from muster.integrations.generic_job import GenericJob
from muster.parse.pod_dependencies import VOLUME_KINDS
from muster.parse.pods import PodTemplateInfo
from muster.parse.workloads import StoredWorkload


class Dependants:
    def __init__(
        self, workloads: Mapping[Key, StoredWorkload], jobs: Mapping[Key, GenericJob], config_store: ConfigStore
    ) -> None:
        self._workloads, self._jobs, self._config_store = workloads, jobs, config_store

    def claiming_in(self, namespace: str) -> Iterable[Key]:
        for key, workload in self._workloads.items():
            if key.namespace == namespace and any(template.device_claims for template in _templates(workload)):
                yield key

    def surrounded_by(self, resource: Resource, namespace: str) -> Iterable[Key]:
        about_volumes = resource in VOLUME_KINDS
        for key, workload in self._workloads.items():
            templates = _templates(workload)
            if namespace in ("", key.namespace) and (not about_volumes or any(t.uses_volumes for t in templates)):
                yield key

    def configured_by(self, resource: Resource, key: Key) -> Iterable[Key]:
        """The Workloads whose controllers read the object. The scheduler looks after its own side."""
        if resource in (resources.PRIORITY_CLASSES, resources.WORKLOAD_PRIORITY_CLASSES):
            by_pods = (k for k, w in self._workloads.items() if any(t.priority_class for t in _templates(w)))
            return [*by_pods, *(k for k, job in self._jobs.items() if job.spec.priority_class in ("", key.name))]
        if resource is resources.ADMISSION_CHECKS:
            return self.checked_by(key.name)
        if resource is resources.LOCAL_QUEUES:
            local_queues = {key}
        elif resource is resources.CLUSTER_QUEUES:
            known = self._config_store.local_queues
            local_queues = {k for k, queue in known.items() if queue.spec.cluster_queue == key.name}
        else:
            return ()
        if not local_queues:
            return ()
        return [k for k, workload in self._workloads.items() if (k.namespace, workload.spec.queue) in local_queues]

    def checked_by(self, check: str) -> list[Key]:
        """A run answers to its checks even after its queue is gone."""
        rules = ((key, check_rules(self._config_store.queue_behind(key))) for key in self._config_store.local_queues)
        local_queues = {key for key, own in rules if any(rule.name == check for rule in own)}
        return [
            key
            for key, workload in self._workloads.items()
            if (key.namespace, workload.spec.queue) in local_queues
            or (workload.admission and any(verdict.check == check for verdict in workload.status.verdicts))
        ]


def _templates(workload: StoredWorkload) -> Iterator[PodTemplateInfo]:
    return (pod_set.template for pod_set in workload.spec.pod_sets if pod_set.template)

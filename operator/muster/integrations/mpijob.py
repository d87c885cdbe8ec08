"""Kubeflow's MPIJob: workers, and a launcher that runs as a child Job."""

from muster.api.pod_group import OnMemberFailure
from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations.kind import Children, DocsRow
from muster.integrations.kubeflow import JOB_NAME_LABEL, KubeflowJob, KubeflowKind, replica_templates_cel
from muster.integrations.paths import at
from muster.integrations.reader import JobReader
from muster.integrations.templated import PodRole

MPI_JOBS = Resource("kubeflow.org", "v2beta1", "mpijobs", "MPIJob", True)


class MPIJobKind(KubeflowKind):
    resource = MPI_JOBS
    controller = "kubeflow.org/mpi-operator"
    templates_cel = replica_templates_cel("mpiReplicaSpecs")
    nested_metadata = ("spec.mpiReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`launcher`, `worker`", late="`launcher`")
    on_member_failure = OnMemberFailure.RESTART_GROUP  # MPI Operator replaces no worker that has failed
    makes_jobs = True

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        """The launcher may come last: WaitForWorkersReady holds it, though only if MPI Operator saw no suspension."""
        specs = at(obj, ("spec", "mpiReplicaSpecs")) or {}
        roles = [
            PodRole(
                name,
                ("spec", "mpiReplicaSpecs", name, "template"),
                spec.get("template") or {},
                count=spec.get("replicas", 0 if name == "Worker" else 1),
                pod_labels={JOB_NAME_LABEL: reader.key.name, "training.kubeflow.org/job-role": name.lower()},
                is_late=name == "Launcher" and len(specs) > 1,
                reuses_names=name == "Worker",  # with cleanPodPolicy: Running, a suspension leaves ended ones
            )
            for name, spec in sorted(specs.items())
        ]
        return self.job_with_roles(obj, reader, roles)

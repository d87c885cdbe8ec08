"""Kubeflow's PyTorchJob: each replica spec is a PodSet."""

from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations.kind import Children, DocsRow
from muster.integrations.kubeflow import JOB_NAME_LABEL, KubeflowJob, KubeflowKind, replica_templates_cel
from muster.integrations.paths import at
from muster.integrations.reader import JobReader
from muster.integrations.templated import PodRole

PYTORCH_JOBS = Resource("kubeflow.org", "v1", "pytorchjobs", "PyTorchJob", True)


class PyTorchJobKind(KubeflowKind):
    resource = PYTORCH_JOBS
    controller = "kubeflow.org/training-operator"
    templates_cel = replica_templates_cel("pytorchReplicaSpecs")
    nested_metadata = ("spec.pytorchReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`master`, `worker`")

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        roles = [
            PodRole(
                name,
                ("spec", "pytorchReplicaSpecs", name, "template"),
                spec.get("template") or {},
                count=spec.get("replicas", 1),
                pod_labels={JOB_NAME_LABEL: reader.key.name, "training.kubeflow.org/replica-type": name.lower()},
            )
            for name, spec in sorted((at(obj, ("spec", "pytorchReplicaSpecs")) or {}).items())
        ]
        return self.job_with_roles(obj, reader, roles)

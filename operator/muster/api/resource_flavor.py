"""The ResourceFlavor kind: a sort of node that quota is given for."""

from pydantic import Field

from muster.api.matching import Taint, Toleration
from muster.api.model import Column, Model, Object, Rule
from muster.api.scalars import Labels, Name


class ResourceFlavorSpec(Model):
    rules = (
        Rule(
            "!has(self.topologyName) || has(self.nodeLabels) && size(self.nodeLabels) > 0",
            "a flavor with topologyName needs at least one entry in nodeLabels",
        ),
        Rule(
            "!has(oldSelf.topologyName) || has(self.topologyName) && self.topologyName == oldSelf.topologyName",
            "topologyName cannot be changed once it is set",
        ),
    )

    node_labels: Labels = Field(
        default_factory=dict, max_length=8, description="The labels that this flavor's nodes have. Empty: every node."
    )
    node_taints: tuple[Taint, ...] = Field(
        (), max_length=8, description="Taints that a PodSet must tolerate to get this flavor."
    )
    tolerations: tuple[Toleration, ...] = Field(
        (), max_length=8, description="Tolerations that are added to the Pods that get this flavor."
    )
    topology_name: Name | None = Field(None, description="The Topology that this flavor's nodes are arranged in.")


class ResourceFlavor(Object):
    """A sort of node, such as one GPU model or one price class. Quota is given per flavor."""

    short_names = ("mrf",)
    columns = (Column("Node labels", ".spec.nodeLabels"), Column("Topology", ".spec.topologyName"))

    kind: str = "ResourceFlavor"
    spec: ResourceFlavorSpec = Field(default_factory=ResourceFlavorSpec, description="The nodes of the flavor.")

"""The ResourceFlavor and Topology kinds: a sort of node that quota is given for, and how its nodes are grouped."""

from typing import Annotated

from pydantic import Field

from muster.api.matching import Taint, Toleration
from muster.api.model import Column, Model, Object, Rule
from muster.api.scalars import LabelKey, Labels, Name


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


def _ends_in_hostname(levels: str) -> str:
    return f"{levels}[size({levels}) - 1].nodeLabel == 'kubernetes.io/hostname'"


class TopologyLevel(Model):
    node_label: LabelKey = Field(description="The node label whose value names a domain of this level.")


class TopologySpec(Model):
    levels: Annotated[
        tuple[TopologyLevel, ...],
        Rule("self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))", "a nodeLabel may appear only once"),
        Rule(
            f"self.all(level, level.nodeLabel != 'kubernetes.io/hostname') || {_ends_in_hostname('self')}",
            "kubernetes.io/hostname must be the last level",
        ),
        Rule(
            f"self == oldSelf || {_ends_in_hostname('self')} && {_ends_in_hostname('oldSelf')}",
            "levels can be changed only while the last one is kubernetes.io/hostname",
        ),
    ] = Field(min_length=1, max_length=16, description="The levels, widest first: for example block, rack, host.")


class Topology(Object):
    """How nodes are grouped into ever smaller domains, so that a gang can ask to sit close together."""

    short_names = ("mtopo",)
    columns = (Column("Widest level", ".spec.levels[0].nodeLabel"),)

    kind: str = "Topology"
    spec: TopologySpec = Field(description="The hierarchy.")

"""The Topology kind: the node labels that group nodes into blocks, racks and hosts."""

from typing import Annotated

from pydantic import Field

from muster.api.model import Column, Model, Object, Rule
from muster.api.scalars import LabelKey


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

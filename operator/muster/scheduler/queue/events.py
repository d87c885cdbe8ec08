"""What a band can sleep until."""

from enum import IntEnum, auto


class ClusterEvent(IntEnum):
    """Some are announced in a pair too: those about quota with the queue's account and with its root, ROOM_FREED with
    the node, and CAPACITY_CHANGED with requests that could now fit, or no longer could.
    """

    QUOTA_FREED = auto()
    RIGHTS_CHANGED = auto()
    ROOM_FREED = auto()
    BEGAN_TO_LEAVE = auto()
    PODS_ARRIVED = auto()
    CAPACITY_CHANGED = auto()
    AVERSIONS_CHANGED = auto()  # a permanent Pod with an anti-affinity came or went
    OUTDATED = auto()  # never announced: in a pair with another event, it brings the reasons of gated bands up to date

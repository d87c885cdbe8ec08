"""What a scheduler knows that the changes in force do not say. With both, a new one goes on exactly as the old one."""

from msgspec import Struct

from muster.api.wire import Key
from muster.scheduler.config import PastUse


class CarriedState(Struct, frozen=True, omit_defaults=True):
    past_uses: tuple[tuple[Key, PastUse], ...] = ()
    # Runs of which only Pods are left, and the LocalQueue that each still counts against.
    leftovers: tuple[tuple[Key, Key], ...] = ()

"""The webhook's read-only access to the operator's cache, which standby replicas keep warm too."""

from collections.abc import Callable

from muster.controllers.scheduler_feed import SchedulerFeed
from muster.scheduler.quota.catalog import Catalog


class WebhookCache:
    """It is read on the webhooks' thread while the operator writes it: look keys up, or copy; never iterate."""

    def __init__(self, feed: SchedulerFeed, is_warm: Callable[[], bool] = lambda: True) -> None:
        self.cache, self.is_warm = feed.cache, is_warm
        self._state = feed.scheduler.state
        self._catalog = Catalog(self._state.catalog.policy)

    def namespace_labels(self, name: str) -> dict[str, str] | None:
        labels = self._state.node_cache.namespace_labels(name)
        return None if labels is None else dict(labels)

    def catalog(self) -> Catalog:
        """The quota trees with nothing charged. The scheduler builds its own in a cycle, so not on a standby."""
        live, own = self._state.catalog, self._catalog
        own.local_queues = live.local_queues
        now = dict(live.flavors), dict(live.topologies), dict(live.queues), dict(live.cohorts)
        if now != (own.flavors, own.topologies, own.queues, own.cohorts):
            own.flavors, own.topologies, own.queues, own.cohorts = now
            own.rebuild({})
        return own

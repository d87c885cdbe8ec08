"""Keeps a queue or a cohort under its old parent until its leaving overdraws no quota.

One that is deleted or moved while it borrows would hand the lender quota that is still in use. One that lends would
take such quota with it. So it stays, borrows nothing more, and lends only what is still owed.
"""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.wire import Key
from muster.cache.config_store import ConfigStore
from muster.scheduler.changes import ChangeKind, Gone
from muster.scheduler.config import ClusterQueueInfo, CohortInfo, QuotaLimits, SchedulerConfig
from muster.scheduler.cycle import Scheduler
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.tree import Charge, QuotaAccount

Name = tuple[ChangeKind, str]
Holder = ClusterQueueInfo | CohortInfo
Tree = dict[Name, Holder]


class Membership(Struct, frozen=True):
    """What must be known of a queue or a cohort once its object no longer says it."""

    kind: ChangeKind
    name: str
    parent: str
    quotas: tuple[QuotaLimits, ...]


class CohortMoves:
    """Tells the scheduler of those that stay, over what the `ConfigStore` has told it."""

    def __init__(self, config_store: ConfigStore, scheduler: Scheduler) -> None:
        self._config_store, self._scheduler = config_store, scheduler
        self.memberships: dict[Name, Membership] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._staying: Tree = {}
        self._seen: tuple[int, Mapping[str, Charge]] = -1, {}

    def follow(self) -> None:
        """Before each scheduling cycle, once the scheduler knows every run."""
        version, ledger = self._config_store.tree_version, self._scheduler.state.ledger
        if version == self._seen[0] and not self._staying:
            return
        if (version, used := ledger.used_when_settled()) == self._seen:
            return
        self._seen = version, used
        tree = self._config_store.tree()
        moved = {name: old for name, old in self.memberships.items() if _parent(tree.get(name)) != old.parent}
        staying = _who_stays(tree, moved, used) if moved else {}
        for name in sorted(self._staying.keys() | staying.keys()):
            self._scheduler.apply(staying.get(name) or tree.get(name) or Gone(name[0], Key("", name[1])))
        joined = {name: Membership(*name, _parent(each), each.quotas) for name, each in tree.items() if _parent(each)}
        before = self.memberships, self._staying.keys()
        self.memberships, self._staying = joined | {name: moved[name] for name in staying}, staying
        if before != (self.memberships, staying.keys()):
            self.on_change()


def _who_stays(tree: Tree, moved: Mapping[Name, Membership], used: Mapping[str, Charge]) -> Tree:
    """One that stays can overdraw the tree that it stays in, or the one that it was to join, so this is repeated."""
    tree = {name: _deleted(old) for name, old in moved.items()} | tree
    in_cycles = _catalog(tree, used).cohort_faults
    tree |= {name: _under(tree[name], "") for name in moved if name[0] is ChangeKind.COHORT and name[1] in in_cycles}
    staying: Tree = {}
    while True:
        catalog, lending = _catalog(tree | staying, used), dict(staying)
        count = len(staying)
        for name, old in sorted(moved.items()):
            account = (catalog.cohort_accounts if old.kind is ChangeKind.COHORT else catalog.accounts).get(old.name)
            parent = catalog.cohort_accounts.get(old.parent)
            if not account or (parent and account in parent.lineage):
                continue
            loans = _cover_overdrafts(account, parent, old) if parent else {}
            borrows = any(n > account.nominal.get(m, 0) and account.overdraft(m) for m, n in account.used.items())
            if name in staying or borrows or loans:
                staying[name] = _closed(tree[name], old.parent, account, {})
                lending[name] = _closed(tree[name], old.parent, account, loans)
        if len(staying) == count:
            return lending


def _cover_overdrafts(account: QuotaAccount, parent: QuotaAccount, old: Membership) -> Charge:
    """What the old cohort still needs of its idle quota. That is credited, so that the next lender covers the rest."""
    limits = {(q.flavor, q.resource): q.lending_limit for q in old.quotas if q.lending_limit is not None}
    loans = {}
    for meter, nominal in account.nominal.items():
        loan = min(parent.overdraft(meter), nominal - account.used.get(meter, 0), limits.get(meter, nominal))
        if loan > 0:
            loans[meter] = loan
            parent.charge(meter, -loan)
    return loans


def _closed(holder: Holder, parent: str, account: QuotaAccount, loans: Charge) -> Holder:
    own = {(quota.flavor, quota.resource): quota.nominal for quota in holder.quotas}
    quotas = tuple(QuotaLimits(*meter, own.get(meter, 0), 0, loans.get(meter, 0)) for meter in account.nominal)
    return replace(_under(holder, parent), quotas=quotas)


def _deleted(old: Membership) -> Holder:
    if old.kind is ChangeKind.COHORT:
        return CohortInfo(old.name, quotas=old.quotas)
    return ClusterQueueInfo(old.name, quotas=old.quotas, fault="it was deleted", is_deleted=True)


def _catalog(tree: Tree, used: Mapping[str, Charge]) -> Catalog:
    catalog = Catalog(SchedulerConfig())
    for holder in tree.values():
        catalog.put(holder)
    catalog.rebuild(used)
    return catalog


def _parent(holder: Holder | None) -> str:
    return holder.cohort if isinstance(holder, ClusterQueueInfo) else holder.parent if holder else ""


def _under(holder: Holder, parent: str) -> Holder:
    return replace(holder, cohort=parent) if isinstance(holder, ClusterQueueInfo) else replace(holder, parent=parent)

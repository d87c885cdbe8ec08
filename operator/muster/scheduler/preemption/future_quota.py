"""Quota as preemption sees it: those who are leaving have left, and those who have preempted run.

Each account has second books for that. They are brought up to date for the queues that changed, when asked for.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from muster.scheduler.preemption.nominations import Keeps
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.ledger import Ledger
from muster.scheduler.quota.tree import QuotaAccount


class Foresight:
    def __init__(self, catalog: Catalog, ledger: Ledger, keeps: Keeps) -> None:
        self._catalog, self._ledger, self._keeps = catalog, ledger, keeps
        self._accounts: dict[str, QuotaAccount] = {}
        self._trees: dict[QuotaAccount, set[QuotaAccount]] = {}

    @contextmanager
    def books(self, root: QuotaAccount) -> Iterator[None]:
        """In the block, the accounts of the tree show their second books. Not for use inside a what-if."""
        if self._accounts is not self._catalog.accounts:
            self._accounts, self._trees = self._catalog.accounts, {}
        queues, stale = self._catalog.accounts_beside(root), self._ledger.unforeseen_queues
        if root not in self._trees:
            self._trees[root] = {account for queue in queues.values() for account in queue.lineage()}
            stale.update(queues)
        self._turn_over(root)
        try:
            for name in stale & queues.keys():
                stale.discard(name)
                self._rebook(queues[name])
            yield
        finally:
            self._turn_over(root)

    def _turn_over(self, root: QuotaAccount) -> None:
        for account in self._trees[root]:
            account.used, account.other_books = account.other_books, account.used

    def _rebook(self, queue: QuotaAccount) -> None:
        ledger = self._ledger
        due = dict.fromkeys(queue.used, 0) | ledger.used.get(queue.name, {})
        leaving = ledger.leaving.keys() & ledger.runs_by_queue.get(queue.name, {}).keys()
        promised = self._keeps.promised_in(queue.name)
        for sign, holdings in (-1, [ledger.leaving[key] for key in leaving]), (1, promised):
            for holding in holdings:
                for meter, amount in holding.charge.items():
                    due[meter] = due.get(meter, 0) + sign * amount
        for meter, amount in due.items():
            if difference := amount - queue.used.get(meter, 0):
                queue.charge(meter, difference)

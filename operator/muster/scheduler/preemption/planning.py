"""Finds a set of victims after which a waiter fits on quota, nodes and topology together, with none to spare."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from muster.api.wire import Key
from muster.scheduler.candidate import Candidate, Plan
from muster.scheduler.config import PreemptionScope
from muster.scheduler.preemption.victims import (
    Victim,
    borrows_from,
    candidates,
    cheapest_first,
    exposed_accounts,
    grounds,
    reaches,
)
from muster.scheduler.preemption.whatif import WhatIf
from muster.scheduler.quota.flavor_assignment import menu_for, sizes
from muster.scheduler.quota.runs import Holding
from muster.scheduler.quota.tree import Charge, QuotaAccount, branches
from muster.scheduler.reasons import Grounds

MOST_DETOURS = 8


@dataclass(frozen=True, slots=True)
class PreemptionPlan:
    """With no victims, those already leaving free enough."""

    plan: Plan
    victims: tuple[tuple[Victim, Grounds], ...]
    levels_borrowed: int


def clear_room(bid: Candidate, *, evict: bool = True, may_reclaim: bool = True) -> PreemptionPlan | None:
    """`may_reclaim` is False where it is known that no run of another queue could be evicted."""
    bid.scarce = bid.charge
    exposed = exposed_accounts(bid) if evict and _may_preempt(bid) else []
    if evict and not any(candidates(bid, exposed)):
        return None
    ledger, keeps, root = bid.state.ledger, bid.state.keeps, bid.account.root
    with (
        bid.state.foresight.books(root),
        ledger.supposing_quota(root, without=keeps.promised_to(bid.waiter.key)),
        bid.on_nodes_beside(keeps.after_preemption(but=bid.waiter.key), once_left=True),
    ):
        if bid.fits():
            return _clearing(bid, [])
        victims = cheapest_first(bid, candidates(bid, (a for a in exposed if may_reclaim or a is bid.account)))
        ledger.shifts += len(victims)
        if not victims:
            return None
        bid.find_scarce()
        for chosen in _proposals(bid, victims):
            if chosen and (clearing := _clearing(bid, chosen) or _clearing(bid, _smallest_first(bid, chosen))):
                return clearing
    return None


def _may_preempt(bid: Candidate) -> bool:
    """A waiter that could never run without borrowing needs a policy that allows for that."""
    if bid.queue.preemption.while_borrowing is not PreemptionScope.NEVER or bid.state.catalog.shares_fairly(
        bid.account
    ):
        return True
    *below_root, root = bid.account.lineage()
    return any(
        all(amount <= account.nominal.get(meter, 0) for meter, amount in bid.charge.items())
        for account in below_root or [root]
    )


def _proposals(bid: Candidate, victims: list[Victim]) -> Iterator[list[Victim] | None]:
    """Sets that make room. Rights depend on who else goes, so each may still turn out unlawful."""
    own = [victim for victim in victims if victim.account is bid.account]
    others = [victim for victim in victims if victim.account is not bid.account]

    def fits_unborrowed() -> bool:
        return not bid.levels_borrowed() and bid.fits()

    borrowed = _borrowed(bid)

    def fits_borrowing_no_more() -> bool:
        return not _borrows_more(bid, borrowed) and bid.fits()

    tried: set[tuple[object, ...]] = set()

    def fewest(order: list[Victim], fits: Callable[[], bool] = bid.fits) -> list[Victim] | None:
        """Several of the orders below often come to the same."""
        if (question := (fits, *order)) in tried:
            return None
        tried.add(question)
        return _fewest(bid, order, fits)

    own_quota = [victim.holding.quota for victim in own]
    with bid.state.ledger.supposing(without=own_quota if others else ()):
        has_rights = any(grounds(bid, victim) for victim in others)
    anyone = fewest(victims if has_rights else own)
    if anyone is None:
        return
    if not has_rights:
        yield anyone
        if others:
            yield fewest(own, fits_unborrowed)
        yield fewest(own, fits_borrowing_no_more)
        return
    lawful = _lawful_order(bid, others)
    yield fewest(lawful)
    yield anyone
    yield fewest(lawful + own)
    yield fewest(victims, fits_unborrowed)
    with bid.state.ledger.supposing(without=own_quota):
        once_own_are_gone = _lawful_order(bid, others) if own else lawful
    yield fewest(once_own_are_gone + own, fits_unborrowed)
    yield fewest(own)
    yield fewest(_lawful_order(bid, _smallest_first(bid, others)) + own)
    yield fewest(own, fits_borrowing_no_more)
    in_their_order = sorted(others, key=lambda victim: (victim.workload.priority, -victim.workload.submitted))
    yield fewest(_lawful_order(bid, in_their_order) + own)
    if reachable := [victim for victim in others if grounds(bid, victim)]:
        yield from islice(_detours(bid, reachable + own), MOST_DETOURS)


def _detours(bid: Candidate, victims: list[Victim]) -> Iterator[list[Victim] | None]:
    """The cheapest set may take more from a queue than it borrows. These each do without some of its members."""
    spared_sets: list[frozenset[Victim]] = [frozenset()]
    for spared in spared_sets:
        chosen = _fewest(bid, [victim for victim in victims if victim not in spared], bid.fits)
        yield chosen
        wider = (spared | {victim} for victim in (chosen or ())[:MOST_DETOURS] if victim.account is not bid.account)
        spared_sets += [each for each in wider if each not in spared_sets]


def _smallest_first(bid: Candidate, victims: Sequence[Victim]) -> list[Victim]:
    """A queue is safe once it stops borrowing, so this order reaches the most of its runs."""
    return sorted(victims, key=lambda victim: victim.size_against(bid))


def _fewest(bid: Candidate, victims: Sequence[Victim], fits: Callable[[], bool]) -> list[Victim] | None:
    holdings = [victim.holding for victim in victims]
    with WhatIf(bid.state.ledger) as what_if:
        enough = what_if.take_until(holdings, fits)
        if enough is None:
            return None
        what_if.spare(holdings[:enough], fits)
        return [victim for victim in victims[:enough] if victim.holding in what_if.gone]


def _lawful_order(bid: Candidate, others: Sequence[Victim]) -> list[Victim]:
    """Those of other queues that could all be evicted in turn. Under fair sharing, the largest share first."""
    fair = bid.state.catalog.shares_fairly(bid.account)
    order: list[Victim] = []
    with WhatIf(bid.state.ledger) as what_if:
        for strictly in (True, False) if fair else (False,):
            taken = set(order)
            remaining = [victim for victim in others if victim not in taken]
            refused: set[tuple[object, ...]] = set()  # since the accounts last changed
            for victim in _by_share(bid, remaining) if fair else remaining:
                charge = victim.holding.charge
                held = tuple((meter, amount if strictly else bool(amount)) for meter, amount in charge.items())
                case = victim.account, victim.workload.priority, held
                if case not in refused and grounds(bid, victim, strictly=strictly):
                    what_if.take([victim.holding.quota])
                    order.append(victim)
                    refused.clear()
                else:
                    refused.add(case)
    return order


def _by_share(bid: Candidate, victims: Sequence[Victim]) -> Iterator[Victim]:
    """Each time, the cheapest victim of whichever queue has the largest share at that moment."""
    by_queue: dict[QuotaAccount, list[Victim]] = {}
    for victim in reversed(victims):
        by_queue.setdefault(victim.account, []).append(victim)
    paths = {account: branches(bid.account, account)[1][::-1] for account in by_queue}
    shares = {step: step.share() for path in paths.values() for step in path}
    while by_queue:
        account = max(by_queue, key=lambda account: ([shares[step] for step in paths[account]], account.name))
        yield by_queue[account].pop()
        shares.update((step, step.share()) for step in account.lineage() if step in shares)
        if not by_queue[account]:
            del by_queue[account]


def _clearing(bid: Candidate, chosen: Sequence[Victim]) -> PreemptionPlan | None:
    """Checks each victim's grounds in turn, and plans. Those of the own queue count as gone first."""
    ruled: list[tuple[Victim, Grounds]] = []
    borrowed = _borrowed(bid)
    with WhatIf(bid.state.ledger) as what_if:
        for victim in sorted(chosen, key=lambda victim: victim.account is not bid.account):
            if not (right := grounds(bid, victim)):
                return None
            what_if.take([victim.holding])
            ruled.append((victim, right))
        if any(_could_strike_back(bid, victim, right, chosen, what_if) for victim, right in ruled):
            return None
        evicts_own = any(right is Grounds.IN_QUEUE for _, right in ruled)
        if evicts_own and _borrows_more(bid, borrowed) and (rival := _rival(bid)):
            bid.state.lines.give_way(bid.waiter.key, to=rival)
            return None
        plan = bid.place()
        return PreemptionPlan(plan, tuple(ruled), bid.levels_borrowed()) if isinstance(plan, tuple) else None


def _could_strike_back(
    bid: Candidate, victim: Victim, right: Grounds, chosen: Sequence[Victim], what_if: WhatIf
) -> bool:
    """A waiter that borrows can be evicted in its turn, so its right must hold with all other victims gone.

    So it must without the runs that the victim could displace in its own queue, to come back as an owner.
    """
    if right in (Grounds.IN_QUEUE, Grounds.RECLAIM):
        return False
    what_if.put_back([victim.holding])
    gone = {other.workload.key for other in chosen}
    with bid.state.ledger.supposing(without=_displaceable(bid, victim, but=gone)):
        holds = grounds(bid, victim)
    what_if.take([victim.holding])
    return not holds


def _displaceable(bid: Candidate, victim: Victim, but: set[Key]) -> list[Holding]:
    ledger, policy = bid.state.ledger, bid.state.catalog.queues[victim.account.name].preemption
    if PreemptionScope.NEVER in (policy.within_queue, policy.reclaim):
        return []
    return [
        Holding(run.holding.queue, run.holding.charge, ())
        for key, run in ledger.runs_by_queue[victim.account.name].items()
        if key not in but and key not in ledger.leaving
        if run.workload and reaches(policy.within_queue, victim.workload, run.workload)
    ]


def _borrowed(bid: Candidate) -> Charge:
    return {meter: bid.account.borrowed(meter) for meter in bid.charge}


def _borrows_more(bid: Candidate, before: Charge) -> bool:
    bid.account.charge_all(bid.charge)
    after = _borrowed(bid)
    bid.account.charge_all(bid.charge, -1)
    return any(after[meter] > amount for meter, amount in before.items())


def _rival(bid: Candidate) -> Key | None:
    """A waiter of another queue that would have the right to evict this one as soon as it ran.

    Evicting one's own to borrow more would then go in a circle: the rival evicts the newcomer, the newcomer's
    victims reclaim from the rival, and the newcomer evicts them again.
    """
    state = bid.state
    catalog, lines = state.catalog, state.lines
    newcomer = Victim(bid.waiter, Holding(bid.queue.name, bid.charge, ()), bid.account)
    with state.ledger.supposing(plus=[newcomer.holding]):
        for name in catalog.queues_beside(bid.account):
            queue, line = catalog.queues[name], lines.by_queue.get(name)
            if not line or name == bid.queue.name or queue.preemption.reclaim is PreemptionScope.NEVER:
                continue
            if not borrows_from(catalog.accounts[name], newcomer, bid.charge):
                continue
            for band in sorted(line.bands, key=lines.rank):
                waiter = lines.waiters[band.first]
                if catalog.obstacle(waiter.local_queue_key) or (band.waiting and not band.waiting.passes_by_itself):
                    continue
                if not waiter.may_preempt or not reaches(queue.preemption.reclaim, waiter, bid.waiter):
                    continue
                menu = band.menu or menu_for(waiter, queue, catalog, state.fleet.inventory)
                least = (band.sizes if band.menu else sizes(waiter, queue))[-1]
                rivals = (Candidate(state, waiter, queue, offer, least) for offer in menu.offers)
                if any(_may_evict(rival, newcomer) for rival in rivals):
                    return waiter.key
    return None


def _may_evict(bid: Candidate, victim: Victim) -> bool:
    return not bid.charge.keys().isdisjoint(victim.holding.charge) and bool(grounds(bid, victim)) and _may_preempt(bid)

"""Which checks a Workload needs, and what their verdicts do to it. `verdicts` has the life of each one."""

from collections.abc import Callable, Iterator
from math import inf

from muster.api.admission_check import AdmissionCheck
from muster.api.cluster_queue import AdmissionCheckRule, ClusterQueue
from muster.api.duration import parse_duration, parse_time
from muster.api.workload import Is, Verdict
from muster.cache.answer import Exclusion
from muster.cache.eviction import deactivate, end, evict, requeue_after
from muster.cache.view import Case
from muster.controllers.checks.mailbox import entry_for
from muster.controllers.checks.verdicts import RETRY_LIMIT, TIMED_OUT, Hearing
from muster.kube.writes import EventNote
from muster.scheduler.placement.values import Operator, Requirement, Selector

REASON = "AdmissionCheck"
REJECTED = "AdmissionCheckRejected"


def queue_fault(queue: ClusterQueue, fault_of: Callable[[str], str]) -> str:
    return next(filter(None, (fault_of(rule.name) for rule in _rules(queue))), "")


def names(queue: ClusterQueue | None, check: str) -> bool:
    return bool(queue and any(rule.name == check for rule in _rules(queue)))


def applies(case: Case, check: str) -> bool:
    """On any flavor, and also to a run whose queue has been deleted."""
    queue = case.cluster_queue
    return names(queue, check) if queue else any(rule.name == check for rule in _applying(case))


def review(case: Case) -> None:
    """Brings the verdicts up to date with the answers and the clock. It stops nothing."""
    rules = _applying(case)
    if not case.workload or case.is_evicting or not (rules or case.status.verdicts or case.status.admission_checks):
        return
    if case.is_(Is.DEACTIVATION_TARGET):
        return  # the refusal stays on show, and nobody is asked about a Workload that cannot start
    stored = {verdict.check: verdict for verdict in case.status.verdicts}
    posted = {entry.name: entry for entry in case.status.admission_checks}
    verdicts, last_call = [], _last_call(case, rules)
    for rule in rules:
        check, verdict = case.directory.checks.get(rule.name), stored.get(rule.name)
        if check and _is_own(check):
            verdict = Hearing(case, check, None).review(case.memory.verdicts.get(rule.name, verdict))
            case.memory.verdicts[rule.name] = verdict
        elif check:
            verdict = Hearing(case, check, posted.get(rule.name), last_call).review(verdict)
        if verdict:
            verdicts.append(verdict)
            _announce(case, stored.get(rule.name), verdict)
            if rule.on_flavors and verdict.state != "Ready" and _is_before_quota(case, rule.name):
                case.bars[rule.name] = Exclusion(_words(case, verdict), flavors=rule.on_flavors)
            elif verdict.pod_set_updates and (bar := _selection(case, verdict)):
                case.bars.setdefault(rule.name, bar)
    asked = {verdict.version for verdict in stored.values()}
    entries = tuple(entry_for(v, posted.get(v.check), is_new_question=v.version not in asked) for v in verdicts)
    case.update(verdicts=tuple(verdicts), admission_checks=entries)


def _last_call(case: Case, rules: tuple[AdmissionCheckRule, ...]) -> float:
    """Verdicts that expire in turn, and are never Ready together, must not hold quota for ever."""
    if not case.admission:
        return inf
    checks = filter(None, (case.directory.checks.get(rule.name) for rule in rules))
    longest = max((parse_duration(check.spec.timeout.after) for check in checks), default=0.0)
    return (case.since(Is.QUOTA_RESERVED) or case.now) + longest


def _selection(case: Case, verdict: Verdict) -> Exclusion | None:
    """The plan must meet the node selector that a verdict adds. A bar has the terms that all PodSets share."""
    added = {update.name: set(update.node_selector.items()) for update in verdict.pod_set_updates}
    terms = sorted(set.intersection(*(added.get(pod_set.name, set()) for pod_set in case.ask.pod_sets)))
    others = tuple(Selector((Requirement(key, Operator.NOT_IN, (value,)),)) for key, value in terms)
    words = f"check {verdict.check} allows only nodes with {', '.join(map('='.join, terms))}"
    return Exclusion(words, others) if terms else None


def _announce(case: Case, before: Verdict | None, verdict: Verdict) -> None:
    if verdict.state == "Ready" or not verdict.actor:
        return
    if before and (before.state, before.reason) == (verdict.state, verdict.reason):
        return
    if verdict.state == "Rejected":
        case.notes.append(EventNote(REJECTED, _words(case, verdict), warning=True))
    else:
        case.notes.append(EventNote("AdmissionCheckHolds", _words(case, verdict), warning=verdict.state == "Retry"))


def is_only_news(case: Case) -> bool:
    """Whether all that has changed is what checks say of a waiter, and no controller waits to read it."""
    assert case.workload
    before, status = case.workload.status, case.status
    if case.admission or not status.verdicts:
        return False
    changed = {verdict.check for verdict in status.verdicts if verdict not in before.verdicts} | case.stale_answers
    checks = filter(None, map(case.directory.checks.get, changed))
    if any(check.spec.controller_name and check.spec.asked == "BeforeQuota" for check in checks):
        return False
    return status == before.model_copy(
        update={"verdicts": status.verdicts, "admission_checks": status.admission_checks}
    )


def unready(case: Case) -> list[str]:
    """Of a case that has been reviewed."""
    ready = {v.check for v in case.status.verdicts if v.state == "Ready" and v.check in case.directory.checks}
    return [rule.name for rule in _applying(case) if rule.name not in ready]


def unchecked_flavors(case: Case) -> tuple[str, ...]:
    """Those that have a check of their own which has not said Ready."""
    ready = {verdict.check for verdict in case.status.verdicts if verdict.state == "Ready"}
    rules = _rules(queue) if (queue := case.cluster_queue) else ()
    return tuple(sorted({flavor for rule in rules if rule.name not in ready for flavor in rule.on_flavors}))


def holding(case: Case) -> tuple[bool, str] | None:
    """Whether a check that keeps a waiter out of line has rejected it, and why it does."""
    verdicts = {verdict.check: verdict for verdict in case.status.verdicts}
    names = [rule.name for rule in _applying(case) if not rule.on_flavors and _is_before_quota(case, rule.name)]
    holds = [verdicts.get(name) or name for name in names if name not in verdicts or verdicts[name].state != "Ready"]
    if not holds:
        return None
    words = (_unasked(case, hold) if isinstance(hold, str) else _words(case, hold) for hold in holds)
    return any(isinstance(hold, Verdict) and hold.state == "Rejected" for hold in holds), "; ".join(words)


def explain_unready(case: Case) -> str:
    verdicts = {verdict.check: verdict for verdict in case.status.verdicts}
    return "; ".join(_words(case, verdicts[n]) if n in verdicts else f"check {n} is missing" for n in unready(case))


def enforce(case: Case) -> None:
    """A gang that is not under way goes no further without every verdict. One that is stops only for a withdrawal."""
    for verdict in _objections(case):
        words, is_before = _words(case, verdict), _is_before_quota(case, verdict.check)
        is_final = verdict.reason in (RETRY_LIMIT, TIMED_OUT) or (bool(case.admission) and not is_before)
        if verdict.state == "Rejected" and is_final and case.owner:
            end(case, REJECTED, words)
        elif verdict.state == "Rejected" and is_final:  # there is no job to fail
            deactivate(case, REASON, words)
        elif case.admission and not case.is_evicting and (is_before or verdict.state == "Retry" or verdict.stops_run):
            evict(case, REASON, words)
            if verdict.retry_at and not is_before:
                requeue_after(case, max(0.0, _last_retry(case) - case.now))
    if case.admission and not case.is_under_way:
        for rule in _applying(case):
            if rule.name not in case.directory.checks:
                evict(case, REASON, f"check {rule.name} has been deleted")


def forget(case: Case) -> None:
    """A reactivated Workload starts afresh, under new versions."""
    fresh = {"retries": 0, "version": "", "run": -1}
    case.memory.verdicts.clear()
    case.update(verdicts=tuple(v if v.state == "Ready" else v.model_copy(update=fresh) for v in case.status.verdicts))


def _objections(case: Case) -> Iterator[Verdict]:
    """Rejections first, since they outrank a retry."""
    if case.is_evicting or case.is_(Is.DEACTIVATION_TARGET):
        return
    is_under_way = case.is_under_way
    for verdict in sorted(case.status.verdicts, key=lambda verdict: verdict.state != "Rejected"):
        if verdict.state != "Ready" and (verdict.stops_run or not is_under_way):
            yield verdict


def _last_retry(case: Case) -> float:
    return max(parse_time(verdict.retry_at) for verdict in case.status.verdicts if verdict.retry_at)


def _words(case: Case, verdict: Verdict) -> str:
    check = case.directory.checks.get(verdict.check)
    owner = f" (owner: {check.spec.owner})" if check and check.spec.owner else ""
    says = {"Rejected": "rejected it", "Retry": f"is asked again at {verdict.retry_at}"}.get(verdict.state)
    fault = case.directory.check_fault(verdict.check)
    message = "; ".join(filter(None, (verdict.message, "" if fault in verdict.message else fault)))
    says = says or ("holds it" if message else "has not answered yet")
    return f"check {verdict.check}{owner} {says}" + (f": {message}" if message else "")


def _unasked(case: Case, name: str) -> str:
    return case.directory.check_fault(name) or f"check {name} has not been asked yet"


def _applying(case: Case) -> tuple[AdmissionCheckRule, ...]:
    """Before admission the flavor is open, so every rule applies."""
    queue = case.cluster_queue
    if not queue and case.admission:  # deleting a queue lifts none of its checks
        return tuple(AdmissionCheckRule(name=verdict.check) for verdict in case.status.verdicts)
    rules = _rules(queue) if queue else ()
    if not rules or not case.admission:
        return rules
    flavors = {flavor for flavor, _ in case.admission.usage}
    return tuple(rule for rule in rules if not rule.on_flavors or flavors.intersection(rule.on_flavors))


def _rules(queue: ClusterQueue) -> tuple[AdmissionCheckRule, ...]:
    strategy = queue.spec.admission_checks_strategy
    return strategy.admission_checks if strategy else ()


def _is_before_quota(case: Case, name: str) -> bool:
    check = case.directory.checks.get(name)
    return bool(check and check.spec.asked == "BeforeQuota")


def _is_own(check: AdmissionCheck) -> bool:
    """Such verdicts are written late, so the newest is the one in memory."""
    return not check.spec.controller_name and check.spec.asked == "BeforeQuota"

"""Which checks a Workload needs, and what their verdicts do to it. `verdicts` has the life of each one."""

from collections.abc import Callable, Iterator
from math import inf

from muster.api.admission_check import AdmissionCheck
from muster.api.cluster_queue import AdmissionCheckRule, ClusterQueue
from muster.api.duration import parse_duration, parse_time
from muster.api.workload import Is, Verdict
from muster.cache.changes import deactivate, end, evict, requeue_after
from muster.cache.view import Exclusion, WorkloadView
from muster.controllers.checks.answers import entry_for
from muster.controllers.checks.verdicts import RETRY_LIMIT, TIMED_OUT, VerdictReview
from muster.kube.writes import EventNote
from muster.scheduler.placement.values import Requirement, Selector, SelectorOperator

REASON = "AdmissionCheck"
REJECTED = "AdmissionCheckRejected"


def queue_fault(queue: ClusterQueue, fault_of: Callable[[str], str]) -> str:
    return next(filter(None, (fault_of(rule.name) for rule in _rules(queue))), "")


def names(queue: ClusterQueue | None, check: str) -> bool:
    return bool(queue and any(rule.name == check for rule in _rules(queue)))


def applies(view: WorkloadView, check: str) -> bool:
    """On any flavor, and also to a run whose queue has been deleted."""
    queue = view.cluster_queue
    return names(queue, check) if queue else any(rule.name == check for rule in _applying(view))


def review(view: WorkloadView) -> None:
    """Brings the verdicts up to date with the answers and the clock. It stops nothing."""
    rules = _applying(view)
    if not view.workload or view.is_evicting or not (rules or view.status.verdicts or view.status.admission_checks):
        return
    if view.is_(Is.DEACTIVATION_TARGET):
        return  # the refusal stays on show, and nobody is asked about a Workload that cannot start
    stored = {verdict.check: verdict for verdict in view.status.verdicts}
    posted = {entry.name: entry for entry in view.status.admission_checks}
    verdicts, last_call = [], _last_call(view, rules)
    for rule in rules:
        check, verdict = view.config.checks.get(rule.name), stored.get(rule.name)
        if check and _is_own(check):
            verdict = VerdictReview(view, check, None).review(view.local.verdicts.get(rule.name, verdict))
            view.local.verdicts[rule.name] = verdict
        elif check:
            verdict = VerdictReview(view, check, posted.get(rule.name), last_call).review(verdict)
        if verdict:
            verdicts.append(verdict)
            _announce(view, stored.get(rule.name), verdict)
            if rule.on_flavors and verdict.state != "Ready" and _is_before_quota(view, rule.name):
                view.bars[rule.name] = Exclusion(_words(view, verdict), flavors=rule.on_flavors)
            elif verdict.pod_set_updates and (bar := _selection(view, verdict)):
                view.bars.setdefault(rule.name, bar)
    asked = {verdict.version for verdict in stored.values()}
    entries = tuple(entry_for(v, posted.get(v.check), is_new_question=v.version not in asked) for v in verdicts)
    view.update(verdicts=tuple(verdicts), admission_checks=entries)


def _last_call(view: WorkloadView, rules: tuple[AdmissionCheckRule, ...]) -> float:
    """Verdicts that expire in turn, and are never Ready together, must not hold quota for ever."""
    if not view.admission:
        return inf
    checks = filter(None, (view.config.checks.get(rule.name) for rule in rules))
    longest = max((parse_duration(check.spec.timeout.after) for check in checks), default=0.0)
    return (view.since(Is.QUOTA_RESERVED) or view.now) + longest


def _selection(view: WorkloadView, verdict: Verdict) -> Exclusion | None:
    """The plan must meet the node selector that a verdict adds. A bar has the terms that all PodSets share."""
    added = {update.name: set(update.node_selector.items()) for update in verdict.pod_set_updates}
    terms = sorted(set.intersection(*(added.get(pod_set.name, set()) for pod_set in view.request.pod_sets)))
    others = tuple(Selector((Requirement(key, SelectorOperator.NOT_IN, (value,)),)) for key, value in terms)
    words = f"check {verdict.check} allows only nodes with {', '.join(map('='.join, terms))}"
    return Exclusion(words, others) if terms else None


def _announce(view: WorkloadView, before: Verdict | None, verdict: Verdict) -> None:
    if verdict.state == "Ready" or not verdict.actor:
        return
    if before and (before.state, before.reason) == (verdict.state, verdict.reason):
        return
    if verdict.state == "Rejected":
        view.notes.append(EventNote(REJECTED, _words(view, verdict), warning=True))
    else:
        view.notes.append(EventNote("AdmissionCheckHolds", _words(view, verdict), warning=verdict.state == "Retry"))


def is_only_news(view: WorkloadView) -> bool:
    """Whether all that has changed is what checks say of a waiter, and no controller waits to read it."""
    assert view.workload
    before, status = view.workload.status, view.status
    if view.admission or not status.verdicts:
        return False
    changed = {verdict.check for verdict in status.verdicts if verdict not in before.verdicts} | view.stale_answers
    checks = filter(None, map(view.config.checks.get, changed))
    if any(check.spec.controller_name and check.spec.asked == "BeforeQuota" for check in checks):
        return False
    return status == before.model_copy(
        update={"verdicts": status.verdicts, "admission_checks": status.admission_checks}
    )


def unready(view: WorkloadView) -> list[str]:
    """Of a case that has been reviewed."""
    ready = {v.check for v in view.status.verdicts if v.state == "Ready" and v.check in view.config.checks}
    return [rule.name for rule in _applying(view) if rule.name not in ready]


def unchecked_flavors(view: WorkloadView) -> tuple[str, ...]:
    """Those that have a check of their own which has not said Ready."""
    ready = {verdict.check for verdict in view.status.verdicts if verdict.state == "Ready"}
    rules = _rules(queue) if (queue := view.cluster_queue) else ()
    return tuple(sorted({flavor for rule in rules if rule.name not in ready for flavor in rule.on_flavors}))


def holding(view: WorkloadView) -> tuple[bool, str] | None:
    """Whether a check that keeps a waiter out of line has rejected it, and why it does."""
    verdicts = {verdict.check: verdict for verdict in view.status.verdicts}
    names = [rule.name for rule in _applying(view) if not rule.on_flavors and _is_before_quota(view, rule.name)]
    holds = [verdicts.get(name) or name for name in names if name not in verdicts or verdicts[name].state != "Ready"]
    if not holds:
        return None
    words = (_unasked(view, hold) if isinstance(hold, str) else _words(view, hold) for hold in holds)
    return any(isinstance(hold, Verdict) and hold.state == "Rejected" for hold in holds), "; ".join(words)


def explain_unready(view: WorkloadView) -> str:
    verdicts = {verdict.check: verdict for verdict in view.status.verdicts}
    return "; ".join(_words(view, verdicts[n]) if n in verdicts else f"check {n} is missing" for n in unready(view))


def enforce(view: WorkloadView) -> None:
    """A gang that is not under way goes no further without every verdict. One that is stops only for a withdrawal."""
    for verdict in _objections(view):
        words, is_before = _words(view, verdict), _is_before_quota(view, verdict.check)
        is_final = verdict.reason in (RETRY_LIMIT, TIMED_OUT) or (bool(view.admission) and not is_before)
        if verdict.state == "Rejected" and is_final and view.job:
            end(view, REJECTED, words)
        elif verdict.state == "Rejected" and is_final:  # there is no job to fail
            deactivate(view, REASON, words)
        elif view.admission and not view.is_evicting and (is_before or verdict.state == "Retry" or verdict.stops_run):
            evict(view, REASON, words)
            if verdict.retry_at and not is_before:
                requeue_after(view, max(0.0, _last_retry(view) - view.now))
    if view.admission and not view.is_under_way:
        for rule in _applying(view):
            if rule.name not in view.config.checks:
                evict(view, REASON, f"check {rule.name} has been deleted")


def forget(view: WorkloadView) -> None:
    """A reactivated Workload starts afresh, under new versions."""
    fresh = {"retries": 0, "version": "", "run": -1}
    view.local.verdicts.clear()
    view.update(verdicts=tuple(v if v.state == "Ready" else v.model_copy(update=fresh) for v in view.status.verdicts))


def _objections(view: WorkloadView) -> Iterator[Verdict]:
    """Rejections first, since they outrank a retry."""
    if view.is_evicting or view.is_(Is.DEACTIVATION_TARGET):
        return
    is_under_way = view.is_under_way
    for verdict in sorted(view.status.verdicts, key=lambda verdict: verdict.state != "Rejected"):
        if verdict.state != "Ready" and (verdict.stops_run or not is_under_way):
            yield verdict


def _last_retry(view: WorkloadView) -> float:
    return max(parse_time(verdict.retry_at) for verdict in view.status.verdicts if verdict.retry_at)


def _words(view: WorkloadView, verdict: Verdict) -> str:
    check = view.config.checks.get(verdict.check)
    owner = f" (owner: {check.spec.owner})" if check and check.spec.owner else ""
    says = {"Rejected": "rejected it", "Retry": f"is asked again at {verdict.retry_at}"}.get(verdict.state)
    fault = view.config.check_fault(verdict.check)
    message = "; ".join(filter(None, (verdict.message, "" if fault in verdict.message else fault)))
    says = says or ("holds it" if message else "has not answered yet")
    return f"check {verdict.check}{owner} {says}" + (f": {message}" if message else "")


def _unasked(view: WorkloadView, name: str) -> str:
    return view.config.check_fault(name) or f"check {name} has not been asked yet"


def _applying(view: WorkloadView) -> tuple[AdmissionCheckRule, ...]:
    """Before admission the flavor is open, so every rule applies."""
    queue = view.cluster_queue
    if not queue and view.admission:  # deleting a queue lifts none of its checks
        return tuple(AdmissionCheckRule(name=verdict.check) for verdict in view.status.verdicts)
    rules = _rules(queue) if queue else ()
    if not rules or not view.admission:
        return rules
    flavors = {flavor for flavor, _ in view.admission.usage}
    return tuple(rule for rule in rules if not rule.on_flavors or flavors.intersection(rule.on_flavors))


def _rules(queue: ClusterQueue) -> tuple[AdmissionCheckRule, ...]:
    strategy = queue.spec.admission_checks_strategy
    return strategy.admission_checks if strategy else ()


def _is_before_quota(view: WorkloadView, name: str) -> bool:
    check = view.config.checks.get(name)
    return bool(check and check.spec.asked == "BeforeQuota")


def _is_own(check: AdmissionCheck) -> bool:
    """Such verdicts are written late, so the newest is the one in memory."""
    return not check.spec.controller_name and check.spec.asked == "BeforeQuota"

"""The checks controller: keeps a Workload's verdicts current, and holds, admits or stops the Workload by them.

`verdicts.py` has the life of one verdict, with its expiry. `builtin/` has the checks that Muster answers itself.
"""

from collections.abc import Collection, Sequence
from math import inf

from muster.api.conditions import find
from muster.api.duration import parse_duration, parse_time
from muster.api.queues import AdmissionCheckRule
from muster.api.workload import Is, Verdict
from muster.cache.changes import Changes, Hold, StopCause
from muster.cache.config_store import check_rules
from muster.cache.view import Exclusion, WorkloadView
from muster.controllers.checks.answers import entry_for
from muster.controllers.checks.verdicts import RETRY_LIMIT, TIMED_OUT, AskBuiltin, VerdictUpdater
from muster.scheduler.placement.values import Requirement, Selector, SelectorOperator

REASON = "AdmissionCheck"
REJECTED = "AdmissionCheckRejected"
CHECK_REJECTED = "CheckRejected"


def reset(view: WorkloadView) -> Changes:
    """A reactivated Workload starts afresh, under new versions."""
    changes = Changes(view)
    if view.is_reactivated:
        fresh = {"retries": 0, "version": "", "run": -1}
        verdicts = tuple(v if v.state == "Ready" else v.model_copy(update=fresh) for v in view.status.verdicts)
        changes.update(verdicts=verdicts)
        changes.remember(verdicts={})
    return changes


def supervise(view: WorkloadView, ask_builtin: AskBuiltin) -> Changes:
    """A gang that is not under way goes no further without every verdict. One that is stops only for a withdrawal."""
    changes = review(view, ask_builtin)
    if verdicts := changes.status.get("verdicts"):
        _enforce(view, changes, verdicts)
    if view.admission and not view.is_under_way:
        for rule in view.check_rules:
            if rule.name not in view.config.checks:
                changes.evict(StopCause.CHECK, REASON, f"check {rule.name} has been deleted")
    return changes


def settle(view: WorkloadView) -> Changes:
    """A Workload that holds quota is Admitted once every check is Ready."""
    changes = Changes(view)
    if view.admission and not view.is_evicting and not view.is_(Is.ADMITTED):
        unready = explain_unready(view)
        changes.set(Is.ADMITTED, not unready, "UnsatisfiedAdmissionChecks" if unready else "Admitted", unready)
    return changes


def review(view: WorkloadView, ask_builtin: AskBuiltin) -> Changes:
    """Brings the verdicts up to date with the answers and the clock. It stops nothing."""
    changes, rules = Changes(view), view.check_rules
    if not view.workload or view.is_evicting or not (rules or view.status.verdicts or view.status.admission_checks):
        return changes
    if view.is_(Is.DEACTIVATION_TARGET):
        return changes  # the refusal stays on show, and nobody is asked about a Workload that cannot start
    stored = {verdict.check: verdict for verdict in view.status.verdicts}
    posted = {entry.name: entry for entry in view.status.admission_checks}
    verdicts, unwritten, latest_ask_time = [], dict(view.local.verdicts), _last_call(view, rules)
    exclusions: dict[str, Exclusion] = {}
    for rule in rules:
        name = rule.name
        check, verdict = view.config.checks.get(name), stored.get(name)
        if check and not check.spec.controller_name and check.spec.asked == "BeforeQuota":
            # Such a verdict is written lazily, so the newest is the one in `LocalState`.
            one = VerdictUpdater(view, changes, exclusions, check, ask_builtin)
            verdict = unwritten[name] = one.review(unwritten.get(name, verdict))
        elif check:
            one = VerdictUpdater(view, changes, exclusions, check, ask_builtin, posted.get(name), latest_ask_time)
            verdict = one.review(verdict)
        if verdict:
            verdicts.append(verdict)
            _announce(view, changes, stored.get(name), verdict)
            if rule.on_flavors and verdict.state != "Ready" and _is_before_quota(view, name):
                exclusions[name] = Exclusion(_words(view, verdict), flavors=rule.on_flavors)
            elif verdict.pod_set_updates and (exclusion := _outside_selector(view, verdict)):
                exclusions.setdefault(name, exclusion)
    asked = {verdict.version for verdict in stored.values()}
    entries = tuple(entry_for(v, posted.get(v.check), is_new_question=v.version not in asked) for v in verdicts)
    changes.update(verdicts=tuple(verdicts), admission_checks=entries)
    changes.remember(verdicts=unwritten)
    changes.derived["exclusions"] = exclusions
    return changes


def _enforce(view: WorkloadView, changes: Changes, verdicts: Sequence[Verdict]) -> None:
    is_under_way = view.is_under_way
    objections = (v for v in verdicts if v.state != "Ready" and (v.stops_run or not is_under_way))
    for verdict in sorted(objections, key=lambda verdict: verdict.state != "Rejected"):  # a rejection outranks a retry
        words, is_before = _words(view, verdict), _is_before_quota(view, verdict.check)
        is_final = verdict.reason in (RETRY_LIMIT, TIMED_OUT) or (bool(view.admission) and not is_before)
        if verdict.state == "Rejected" and is_final and view.job:
            changes.end(StopCause.CHECK, REJECTED, words)
        elif verdict.state == "Rejected" and is_final:  # there is no job to fail
            changes.deactivate(StopCause.CHECK, REASON, words)
        elif is_before or verdict.state == "Retry" or verdict.stops_run:
            is_evicted = changes.evict(StopCause.CHECK, REASON, words)
            if is_evicted and verdict.retry_at and not is_before:
                last_retry = max(parse_time(each.retry_at) for each in verdicts if each.retry_at)
                changes.back_off(max(0.0, last_retry - view.now))


def _last_call(view: WorkloadView, rules: tuple[AdmissionCheckRule, ...]) -> float:
    """Verdicts that expire in turn, and are never Ready together, must not hold quota for ever."""
    if not view.admission:
        return inf
    checks = filter(None, (view.config.checks.get(rule.name) for rule in rules))
    longest = max((parse_duration(check.spec.timeout.after) for check in checks), default=0.0)
    return (view.since(Is.QUOTA_RESERVED) or view.now) + longest


def _outside_selector(view: WorkloadView, verdict: Verdict) -> Exclusion | None:
    """The plan must meet the node selector that a verdict adds, as far as all PodSets share its terms."""
    added = {update.name: set(update.node_selector.items()) for update in verdict.pod_set_updates}
    terms = sorted(set.intersection(*(added.get(pod_set.name, set()) for pod_set in view.request.pod_sets)))
    others = tuple(Selector((Requirement(key, SelectorOperator.NOT_IN, (value,)),)) for key, value in terms)
    words = f"check {verdict.check} allows only nodes with {', '.join(map('='.join, terms))}"
    return Exclusion(words, others) if terms else None


def _announce(view: WorkloadView, changes: Changes, before: Verdict | None, verdict: Verdict) -> None:
    if verdict.state == "Ready" or not verdict.actor:
        return
    if not before or (before.state, before.reason) != (verdict.state, verdict.reason):
        reason = REJECTED if verdict.state == "Rejected" else "AdmissionCheckHolds"
        changes.event(reason, _words(view, verdict), warning=verdict.state != "Pending")


def hold(view: WorkloadView) -> Hold | None:
    """Checks that are asked before quota, and for every flavor, keep a Workload pending until they are Ready."""
    verdicts, words, is_rejection = {verdict.check: verdict for verdict in view.status.verdicts}, [], False
    for rule in view.check_rules:
        if rule.on_flavors or not _is_before_quota(view, rule.name):
            continue
        if not (verdict := verdicts.get(rule.name)):
            words.append(view.config.check_fault(rule.name) or f"check {rule.name} has not been asked yet")
        elif verdict.state != "Ready":
            words.append(_words(view, verdict))
            is_rejection |= verdict.state == "Rejected"
    code = CHECK_REJECTED if is_rejection else "WaitingForChecks"
    return Hold(code, "; ".join(words), is_rejection) if words else None


def explain_unready(view: WorkloadView) -> str:
    verdicts = {verdict.check: verdict for verdict in view.status.verdicts}
    names = view.unready_checks
    return "; ".join(_words(view, verdicts[n]) if n in verdicts else f"check {n} is missing" for n in names)


def unchecked_flavors(view: WorkloadView) -> tuple[str, ...]:
    """The flavors that have a check of their own which has not said Ready."""
    ready, rules = view.ready_checks, check_rules(view.cluster_queue)
    return tuple(sorted({flavor for rule in rules if rule.name not in ready for flavor in rule.on_flavors}))


def applies(view: WorkloadView, check: str) -> bool:
    """On any flavor, and also to a run whose queue has been deleted."""
    return any(rule.name == check for rule in check_rules(view.cluster_queue) or view.check_rules)


def has_undone_admission(view: WorkloadView) -> bool:
    """Whether a check has evicted a run whose admission is not even stored."""
    assert view.workload
    is_undone = view.status.generation != view.workload.status.generation and not view.admission and not view.is_over
    evicted = find(view.status.conditions, Is.EVICTED)
    return bool(is_undone and evicted and evicted.reason == REASON)


def can_write_lazily(view: WorkloadView, stale_answers: Collection[str]) -> bool:
    """Whether only the verdicts of a pending Workload have changed, and no check's controller waits to read them."""
    assert view.workload
    before, status = view.workload.status, view.status
    if view.admission or not status.verdicts:
        return False
    changed = {verdict.check for verdict in status.verdicts if verdict not in before.verdicts}.union(stale_answers)
    checks = filter(None, map(view.config.checks.get, changed))
    if any(check.spec.controller_name and check.spec.asked == "BeforeQuota" for check in checks):
        return False
    own_fields = {"verdicts": status.verdicts, "admission_checks": status.admission_checks}
    return status == before.model_copy(update=own_fields)


def _words(view: WorkloadView, verdict: Verdict) -> str:
    check = view.config.checks.get(verdict.check)
    owner = f" (owner: {check.spec.owner})" if check and check.spec.owner else ""
    says = {"Rejected": "rejected it", "Retry": f"is asked again at {verdict.retry_at}"}.get(verdict.state)
    fault = view.config.check_fault(verdict.check)
    message = "; ".join(filter(None, (verdict.message, "" if fault in verdict.message else fault)))
    says = says or ("holds it" if message else "has not answered yet")
    return f"check {verdict.check}{owner} {says}" + (f": {message}" if message else "")


def _is_before_quota(view: WorkloadView, name: str) -> bool:
    check = view.config.checks.get(name)
    return bool(check and check.spec.asked == "BeforeQuota")

"""Mutators that make a job's manifest safe to apply again: what Muster has changed since is kept.

An apply that changes nothing else then stores nothing, and a server-side dry run of it shows no difference.
"""

from typing import Any

import orjson

from muster.api import labels
from muster.api.wire import Json
from muster.integrations.generic_job import JobState
from muster.integrations.registry import JOB_KINDS
from muster.webhooks.review import Review

_OWN = frozenset((*labels.OWN_ON_JOB, *labels.OWN_ON_POD, labels.POD_GROUP))
_GATE = {"name": labels.GATE}
_LIST_KEYS = ("name", *sorted(key for kind in JOB_KINDS.values() for key in kind.list_keys))
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_IGNORED = f"suspend is ignored while Muster runs this job; to stop it, annotate it {labels.PAUSED}=true"


def keep_marks(review: Review) -> None:
    if review.old and review.job_kind:
        for field in ("metadata", "spec"):
            review.obj[field] = _with_marks(review.old.get(field), review.obj.get(field))


def keep_suspension(review: Review) -> None:
    """`suspend: true` from Git cannot be told from a pause, so it is never taken for one."""
    kind, old = review.job_kind, review.old_job
    if not kind or not old:
        return
    if old.state is JobState.RELEASED and kind.is_suspended(review.obj):
        kind.set_suspended(review.obj, False)
        review.warnings.append(_IGNORED)
    elif old.state is JobState.PAUSED and not kind.is_suspended(review.obj):
        # It was paused before the webhooks were installed.
        kind.set_suspended(review.obj, True)
        review.mark("annotations", labels.STATE, JobState.HELD.value)
    elif old.is_queued and review.old and kind.is_suspended(review.old) and _leaves_suspend_out(review):
        kind.set_suspended(review.obj, True)


def _leaves_suspend_out(review: Review) -> bool:
    """An apply drops a field that its manifest once had. Unlike `suspend: false`, that is no attempt to start."""
    applied = review.annotations.get(_LAST_APPLIED)
    if applied and review.old and applied != (review.old["metadata"].get("annotations") or {}).get(_LAST_APPLIED):
        return '"suspend":' not in applied
    return b'"f:suspend"' not in orjson.dumps(review.obj["metadata"].get("managedFields"))


def keep_fields_of_kind(review: Review) -> None:
    if review.old and review.job_kind:
        review.job_kind.keep_on_reapply(review.old, review.obj)


def keep_release(review: Review) -> None:
    """A plain member whose manifest has the gate stays ungated, and where Muster put it."""
    if not review.old or (review.group, review.kind) != ("", "Pod"):
        return
    before, spec = review.old["spec"], review.obj["spec"]
    if _GATE in (spec.get("schedulingGates") or ()) and _GATE not in (before.get("schedulingGates") or ()):
        spec["schedulingGates"].remove(_GATE)
        spec |= {field: before[field] for field in ("nodeSelector", "affinity", "tolerations") if field in before}


def _with_marks(old: Any, new: Any) -> Any:
    """Puts back the marks and the gate that `new` lacks. An apply drops them where it replaces a whole list."""
    if isinstance(old, list) and isinstance(new, list):
        named = {name: entry for entry in old if (name := _name_of(entry))}
        entries = [_with_marks(named.pop(_name_of(entry), None), entry) for entry in new]
        return [*entries, *filter(_is_own_entry, named.values())]
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    kept = dict(new)
    for field, before in old.items():
        after = new.get(field)
        if field in ("labels", "annotations") and isinstance(before, dict):
            after = {key: value for key, value in before.items() if key in _OWN} | (after or {})
        elif field == "schedulingGates":
            after = [*(after or ()), _GATE] if _GATE in (before or ()) and _GATE not in (after or ()) else after
            after = before if after and sorted(map(str, after)) == sorted(map(str, before or ())) else after
        elif field != "managedFields":
            absent: Any = [] if isinstance(before, list) else {} if field == "metadata" else None
            after = _with_marks(before, absent if after is None else after)
        if after:
            kept[field] = after
    return kept


def _name_of(entry: object) -> str:
    fields = entry if isinstance(entry, dict) else {}
    return str(next(filter(None, map(fields.get, _LIST_KEYS)), ""))


def _is_own_entry(entry: Json) -> bool:
    """An entry that Muster has added under its own name, as to a TrainJob's runtimePatches."""
    return str(entry.get("manager")).startswith(labels.PREFIX)

"""Mutators that make a job's manifest safe to apply again: what Muster has changed since is kept.

An apply that changes nothing else then stores nothing, and a server-side dry run of it shows no difference.
"""

from typing import Any

import orjson

from muster.api import labels
from muster.api.resources import JOBS
from muster.api.wire import Json
from muster.integrations.generic_job import JobState
from muster.integrations.suspension import is_suspended, set_suspended
from muster.webhooks.review import Review

_OWN = frozenset((*labels.OWN_ON_JOB, *labels.OWN_ON_POD, labels.POD_GROUP))
_GATE = {"name": labels.GATE}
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
    if old.state is JobState.RELEASED and is_suspended(kind, review.obj):
        set_suspended(kind, review.obj, False)
        review.warnings.append(_IGNORED)
    elif old.state is JobState.PAUSED and not is_suspended(kind, review.obj):  # paused before the webhooks were there
        set_suspended(kind, review.obj, True)
        review.mark("annotations", labels.STATE, JobState.HELD.value)
    elif old.is_queued and review.old and is_suspended(kind, review.old) and _leaves_suspend_out(review):
        set_suspended(kind, review.obj, True)


def _leaves_suspend_out(review: Review) -> bool:
    """An apply drops a field that its manifest once had. Unlike `suspend: false`, that is no attempt to start."""
    applied = review.annotations.get(_LAST_APPLIED)
    if applied and review.old and applied != (review.old["metadata"].get("annotations") or {}).get(_LAST_APPLIED):
        return '"suspend":' not in applied
    return b'"f:suspend"' not in orjson.dumps(review.obj["metadata"].get("managedFields"))


def keep_granted_size(review: Review) -> None:
    """A Job that runs below its size stays so when its full size is asked for again."""
    if not review.old or review.job_kind is not JOBS:
        return
    marks, before, spec = review.old["metadata"].get("annotations") or {}, review.old["spec"], review.obj["spec"]
    is_cut = marks.get(labels.GRANTED_PARALLELISM) == str(before.get("parallelism"))
    if is_cut and marks.get(labels.REQUESTED_PARALLELISM) == str(spec.get("parallelism")):
        if spec.get("completions") == spec["parallelism"] and before.get("completions") == before["parallelism"]:
            spec["completions"] = before["completions"]
        spec["parallelism"] = before["parallelism"]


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
    return str(fields.get("name") or fields.get("groupName") or fields.get("manager") or "")


def _is_own_entry(entry: Json) -> bool:
    """A TrainJob's marks are an entry of its runtimePatches."""
    return str(entry.get("manager")).startswith(labels.PREFIX)

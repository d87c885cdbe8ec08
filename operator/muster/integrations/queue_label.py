"""Recognises a queue label that is misspelt, or is in a place where it queues nothing."""

import re

from muster.api import labels
from muster.api.caching import cached
from muster.api.wire import Json
from muster.integrations.queued_pods import is_gated
from muster.integrations.reader import controller_of
from muster.integrations.registry import has_parent

_DOMAIN = "([a-z0-9-]+[.])*(muster([.]?[a-z]{2,4})?|m[aerstu]{4,6}[.]dev)"
_NAME = "(.*[-_.]|local|cluster)?([qk][ue]{2}.*|q|[eqrtuw]{1,6}[-_.]?name)"
# The right key matches too. Python and CEL read this alike.
QUEUE_KEY = f"(?i:{_DOMAIN}[-_./]{_NAME})"


def stray_queue_key(obj: Json) -> str:
    """The field by which a Job or a Pod asks for a queue in vain, if any. A Job answers for its Pods."""
    metadata, template = obj["metadata"], (obj.get("spec") or {}).get("template")
    own = metadata.get("labels") or ()
    is_queued = labels.QUEUE_NAME in own and (template or is_gated(obj))
    if is_queued or (not template and labels.POD_GROUP in own):
        return ""
    holders = {"metadata": metadata} | ({"spec.template.metadata": template.get("metadata") or {}} if template else {})
    for path, holder in holders.items():
        for field in ("labels", "annotations"):
            if key := next(filter(_is_queue_key, holder.get(field) or ()), None):
                is_member = template and labels.POD_GROUP in (holders["spec.template.metadata"].get("labels") or ())
                is_part = has_parent(obj) if template else controller_of(obj).get("kind") == "Job"
                return "" if is_member or is_part else f"{path}.{field}[{key}]"
    return ""


@cached()
def _is_queue_key(key: str) -> bool:
    return bool(re.fullmatch(QUEUE_KEY, key))

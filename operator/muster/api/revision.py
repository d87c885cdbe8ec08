"""Builds the ControllerRevision of a policy's spec, whatever the policy's kind. kube/revisions.py stores it."""

import hashlib

import orjson

from muster.api.model import Object
from muster.api.wire import Json


def revision_of(policy: Object, rules: Json, *, label: str, format: int, namespace: str, number: int = 0) -> Json:
    """The name is the revision's id: the same rules of the same policy always get the same one.

    `label` is the kind's own, and holds the policy's UID. `format` numbers the layout of `rules`.
    """
    name, uid = policy.metadata.name, policy.metadata.uid
    digest = hashlib.sha256(orjson.dumps([uid, rules], option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]
    return {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {
            "namespace": namespace,
            "name": f"{name[:240].rstrip('.-')}-{digest}",
            "labels": {label: uid},
            "ownerReferences": [
                {"apiVersion": policy.api_version, "kind": policy.kind, "name": name, "uid": uid, "controller": True}
            ],
        },
        "revision": number,
        "data": {"format": format, "rules": rules},
    }

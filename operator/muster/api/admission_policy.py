"""Builds a ValidatingAdmissionPolicy with its binding.

Every field that the API server would default is spelled out, so what is stored equals what was applied.
"""

from collections.abc import Mapping

from muster.api.resources import ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, Resource
from muster.api.wire import Json


def rule(group: str, resources: list[str], *operations: str, scope: str = "Namespaced") -> Json:
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": resources,
        "operations": list(operations),
        "scope": scope,
    }


def bound_policy(
    metadata: Json, rules: list[Json], checks: Mapping[str, str], namespaces: Json | None = None, **more: list[Json]
) -> dict[Resource, Json]:
    """`checks` has what must hold, and the message if it does not. `more` are further fields of the spec."""
    match = {"matchPolicy": "Equivalent", "namespaceSelector": namespaces or {}, "objectSelector": {}}
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": match | {"resourceRules": rules},
        **more,
        "validations": [{"expression": test, "message": text, "reason": "Forbidden"} for test, text in checks.items()],
    }
    binding = {"policyName": metadata["name"], "validationActions": ["Deny"]}
    return {
        resource: {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": dict(metadata), "spec": spec}
        for resource, spec in ((ADMISSION_POLICIES, policy), (ADMISSION_POLICY_BINDINGS, binding))
    }

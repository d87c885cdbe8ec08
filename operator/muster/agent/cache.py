"""Watches the agent's Node, its Pods and the MemoryPolicies, and fetches the revisions that this node is to have."""

import asyncio
import contextlib
import logging
import os
from pathlib import Path

from pydantic import ValidationError

from muster.agent.plan import PolicyRevision
from muster.agent.pods import LocalNode, LocalPod
from muster.agent.reconciler import NodeInputs
from muster.agent.state_file import StateFile, StateFileError
from muster.agent.tree import NodeProblem
from muster.api.memory_policy import REVISION_FORMAT, MemoryPolicyStatus, MemoryRules
from muster.api.resources import CONTROLLER_REVISIONS, MEMORY_POLICIES, NODES, PODS
from muster.api.wire import BadInputError, Json, Key
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, KubeError, NotFoundError
from muster.kube.watch import Watch

log = logging.getLogger(__name__)

RETRY_SECONDS = 3.0
REVISIONS_FILE = "revisions.json"


class AgentCache:
    def __init__(self, client: Client, node: str, state_folder: Path, changed: asyncio.Event) -> None:
        self._client = client
        self._node = node
        self._changed = changed
        # No policy governs the agent's own Pod: it must outlive a bad one to take it back.
        self._own_pod = Key(client.namespace, os.environ.get("HOSTNAME", ""))
        self._pods: dict[Key, LocalPod] = {}
        self._assigned: dict[str, Key] = {}  # each policy's revision for this node
        self._reassigned = asyncio.Event()
        self._policies: dict[str, PolicyRevision] | None = None
        # So that a restarted agent that cannot read a revision does not take protection from running Pods.
        self._store = StateFile(state_folder / REVISIONS_FILE, dict[str, tuple[str, Json]])
        self._roll_calls: dict[str, str] = {}
        self._problem: NodeProblem | None = None
        self._inputs: NodeInputs | None = None
        self.host: LocalNode | None = None
        self.watches = [
            Watch(client, NODES, self._on_node, fields=f"metadata.name={node}"),
            Watch(client, PODS, self._on_pod, fields=f"spec.nodeName={node}"),
            # Optional, so that deleting the CRD is the removal of every policy.
            Watch(client, MEMORY_POLICIES, self._on_policy, on_served=lambda _: None),
        ]

    def inputs(self) -> NodeInputs | None:
        """None until all is known: acting on half of it would take protection from running Pods."""
        if self._inputs is None and self.host and self._policies is not None:
            pods, policies = tuple(self._pods.values()), tuple(self._policies.values())
            self._inputs = NodeInputs(self.host, pods, policies, self._problem, dict(self._roll_calls))
        return self._inputs

    async def run(self) -> None:
        for watch in self.watches:
            await watch.synced.wait()
        if self.host is None:
            log.warning("There is no such Node; waiting for it", extra={"node": self._node})
        while True:
            self._reassigned.clear()
            try:
                await self._fetch_all()
            except KubeError as error:
                log.warning("Cannot fetch a revision; trying again", extra={"error": str(error)})
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await (asyncio.sleep(RETRY_SECONDS) if self._problem else self._reassigned.wait())

    async def _fetch_all(self) -> None:
        known = await asyncio.to_thread(self._load_revisions) if self._policies is None else self._policies
        policies, problem = {}, None
        for name, key in list(self._assigned.items()):
            policy = known.get(name)
            if policy is None or policy.revision != key.name:
                try:
                    policy = PolicyRevision(name, key.name, _rules(await self._client.get(CONTROLLER_REVISIONS, key)))
                except (NotFoundError, ForbiddenError, BadInputError) as error:  # the revision before it stays
                    problem = NodeProblem("RevisionUnreadable", f"MemoryPolicy {name}, revision {key}: {error}")
            if policy:
                policies[name] = policy
        if (policies, problem) != (self._policies, self._problem):
            await asyncio.to_thread(self._save_revisions, policies)
            self._policies, self._problem = policies, problem
            self._note_change()

    def _load_revisions(self) -> dict[str, PolicyRevision]:
        try:
            stored = (self._store.load() or {}).items()
            return {
                name: PolicyRevision(name, revision, MemoryRules.model_validate(rules))
                for name, (revision, rules) in stored
            }
        except (StateFileError, ValidationError) as error:
            log.warning("Cannot read the last revisions; fetching them", extra={"error": str(error)})
            return {}

    def _save_revisions(self, policies: dict[str, PolicyRevision]) -> None:
        with contextlib.suppress(StateFileError):  # the reconciler reports a folder that cannot be written
            self._store.save({name: (policy.revision, policy.rules.to_json()) for name, policy in policies.items()})

    def _on_node(self, _: Key, node: Json | None) -> None:
        if node and (host := LocalNode.read(node)) != self.host:
            self.host = host
            self._note_change()

    def _on_pod(self, key: Key, obj: Json | None) -> None:
        if obj is None or key == self._own_pod:
            self._pods.pop(key, None)
        elif (pod := LocalPod.read(obj)) != self._pods.get(key):
            self._pods[key] = pod
        else:
            return
        self._note_change()

    def _on_policy(self, key: Key, policy: Json | None) -> None:
        status = MemoryPolicyStatus.model_validate((policy or {}).get("status", {}))
        if (revision := status.revision_on(self._node)) and status.revision_namespace:
            self._assigned[key.name] = Key(status.revision_namespace, revision)
        else:
            self._assigned.pop(key.name, None)
            self._roll_calls.pop(key.name, None)
        call = status.rollout.roll_call if status.rollout and status.rollout.covers(self._node) else None
        if call and call != self._roll_calls.get(key.name):
            self._roll_calls[key.name] = call
            self._note_change()
        self._reassigned.set()

    def _note_change(self) -> None:
        self._inputs = None
        self._changed.set()


def _rules(revision: Json) -> MemoryRules:
    data = revision.get("data")
    if not isinstance(data, dict) or data.get("format") != REVISION_FORMAT:
        raise BadInputError(f"data.format is not {REVISION_FORMAT}: upgrade the agent")
    try:
        return MemoryRules.model_validate(data.get("rules"))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInputError(f"{'.'.join(map(str, ('data.rules', *first['loc'])))}: {first['msg']}") from None

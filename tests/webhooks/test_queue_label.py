"""Whatever asks for a queue is queued or refused, on the real API server."""

import re

import aiohttp
import pytest

from muster.api import labels
from muster.api.resources import POD_GROUPS, Resource
from muster.api.wire import key_of
from muster.integrations.kubeflow import PYTORCH_JOBS
from muster.integrations.queue_label import stray_queue_key
from muster.integrations.raycluster import RAY_CLUSTERS
from muster.kube.errors import ApiError
from muster.sandbox.definitions import install_crds
from muster.webhooks.installation import Installation
from muster.webhooks.queue_label import queue_label_policies
from tests.harness.builders import gang, manifest, nodes, pod, queue
from tests.harness.job_kinds import crd
from tests.harness.pods import told
from tests.harness.waiting import eventually
from tests.webhooks.test_tenants import refused, unsuspended

CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap", True)
CRON_JOBS = Resource("batch", "v1", "cronjobs", "CronJob", True)
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment", True)
LEADER_WORKER_SETS = Resource("leaderworkerset.x-k8s.io", "v1", "leaderworkersets", "LeaderWorkerSet", True)
SIMULATIONS = Resource("example.com", "v1", "simulations", "Simulation", True)
CUSTOM = (LEADER_WORKER_SETS, SIMULATIONS, PYTORCH_JOBS, RAY_CLUSTERS)
RIGHT, APP = {labels.QUEUE_NAME: "research"}, {"app": "train"}
MISSPELT = [
    *(labels.PREFIX + name for name in ("queue", "queuename", "queue_name", "queueName", "qeue-name", "local-queue")),
    *(labels.PREFIX + name for name in ("queue-nmae", "ueue-name", "default-queue", "kueue-name")),
    *(f"{domain}/queue-name" for domain in ("muster", "muster.io", "musterdev", "mustr.dev", "master.dev")),
    "muster.dev.queue-name",
]
UNRELATED = ["queue", "kueue.x-k8s.io/queue-name", "cluster.dev/queue", labels.REQUESTED_PARALLELISM + "-seen"]


def job(name="train", own=None, **options):
    made = unsuspended(name, 1, 0, **options)
    made["metadata"]["labels"] = APP | (own or {})
    return made


def labelled(resource, own, **fields):
    made = manifest(resource, "mine", **fields)
    made["metadata"]["labels"] = own
    return made


def template(own):
    return {"metadata": {"labels": APP | own}, "spec": {"containers": pod("p", 0)["spec"]["containers"]}}


def deployment(own, of_pods):
    return labelled(DEPLOYMENTS, own, spec={"selector": {"matchLabels": APP}, "template": template(of_pods)})


def cron_job(own, of_jobs, of_pods=None):
    made = {"metadata": {"labels": of_jobs}, "spec": job(pod_labels=of_pods)["spec"]}
    return labelled(CRON_JOBS, own, spec={"schedule": "0 2 * * *", "jobTemplate": made})


@pytest.mark.parametrize("key", [*MISSPELT, *UNRELATED])
def test_the_operator_knows_the_same_misspellings(key):
    assert stray_queue_key(job(own={key: "research"})) == (f"metadata.labels[{key}]" if key in MISSPELT else "")


async def test_what_would_run_outside_its_queue_is_refused_and_what_was_there_goes_on(bare_cluster):
    cluster = bare_cluster
    await install_crds(cluster.client, [*map(crd, CUSTOM)])
    await cluster.add(nodes(1), queue())
    old = await cluster.submit(job("old", {"muster.dev/queue": "research"}, pod_labels={"muster.dev/queue": "q"}))
    [served] = await cluster.add(deployment(RIGHT, {}))
    await old.running()
    await cluster.operator.start()
    await old.event("NotQueued", containing="metadata.labels[muster.dev/queue] does not queue it")

    assert "give its Pod templates the label" in await told(cluster, "mine", "NotQueued")

    async def attempt(obj):
        resource = await cluster.client.resource_for(obj["apiVersion"], obj["kind"])
        metadata = obj["metadata"] | {"namespace": cluster.namespace, "name": "attempt"}
        try:
            await cluster.client.create(resource, obj | {"metadata": metadata}, dry_run=True)
        except ApiError as error:
            return str(error)
        return ""

    await eventually(lambda: attempt(labelled(SIMULATIONS, RIGHT)))
    workers = {"Worker": {"template": template(RIGHT)}}
    for obj, words in (
        *((job(own={key: "q"}), f"metadata.labels[{key}] would not queue it: to queue a Job, put") for key in MISSPELT),
        (job(pod_labels=RIGHT), "spec.template.metadata.labels[muster.dev/queue-name] would not"),
        (job(annotations=RIGHT), "metadata.annotations[muster.dev/queue-name] would not"),
        (cron_job(RIGHT, {}), "put muster.dev/queue-name in spec.jobTemplate.metadata.labels"),
        (cron_job({}, APP, RIGHT), "spec.jobTemplate.spec.template.metadata.labels["),
        (pod("p", labels={"muster.dev/queue": "q"}), "to queue a Pod, put"),
        (labelled(POD_GROUPS, {"muster.dev/queue": "q"}, spec={"schedulingPolicy": {"basic": {}}}), "a PodGroup, put"),
        (deployment({}, {"muster.dev/queue": "q"}), "to queue a Deployment, put"),
        (labelled(PYTORCH_JOBS, {}, spec={"pytorchReplicaSpecs": workers}), "spec.pytorchReplicaSpecs[].template"),
        (labelled(RAY_CLUSTERS, {}, spec={"workerGroupSpecs": [workers["Worker"]]}), "to queue a RayCluster"),
        (labelled(SIMULATIONS, RIGHT), "the kind Simulation"),
    ):
        assert words in await attempt(obj)
    for obj in (
        *(job(own={key: "q"}) for key in UNRELATED),
        cron_job(RIGHT, RIGHT, RIGHT),
        cron_job({}, {}, RIGHT),
        deployment({}, RIGHT),
        pod("p", labels=RIGHT | {labels.POD_GROUP: "mine"}),
        labelled(CONFIG_MAPS, RIGHT),
        labelled(LEADER_WORKER_SETS, {}, spec={"template": "of another layout"}),
    ):
        assert await attempt(obj) == ""

    # A Job with no labels gets its template's, and a queued Job's Pods may have the label.
    inheriting = gang("inheriting", 1, pod_labels=RIGHT)
    del inheriting["metadata"]["labels"]
    await (await cluster.submit(inheriting)).running()

    cluster.operator.kill()
    await cluster.delete(served)
    await old.patch({"spec": {"activeDeadlineSeconds": 999}})
    [first] = await old.pods()
    await cluster.delete(first, grace_seconds=0)

    async def is_replaced():
        return any(key_of(each) != key_of(first) for each in await old.pods())

    await eventually(is_replaced)
    await old.delete()
    [plain] = await cluster.add(pod("plain", 0))
    await refused(cluster.patch(plain, {"metadata": {"labels": {"muster.dev/queue": "q"}}}), "would not queue it")
    await cluster.remove_crds(*CUSTOM)


async def test_a_queued_job_and_its_pods_cost_the_server_none_of_these_policies(cluster):
    names = {each["metadata"]["name"] for each in queue_label_policies(Installation("", ""))}

    async def evaluations():
        """Those that were in vain, as for Muster's own writes. The server counts no others."""
        credentials = cluster.client.credentials
        url, headers = f"{credentials.server}/metrics", {"Authorization": credentials.authorization}
        async with aiohttp.ClientSession() as http, http.get(url, headers=headers, ssl=credentials.tls) as reply:
            counts = re.findall(r'match_condition_evaluation_seconds_count.*name="(.*?)".* (\d+)', await reply.text())
        return sum(int(count) for name, count in counts if name in names)

    await cluster.add(nodes(1), queue())
    before = await evaluations()
    await (await cluster.submit(gang("queued", 1))).running()
    assert await evaluations() == before + 1  # for its PodGroup

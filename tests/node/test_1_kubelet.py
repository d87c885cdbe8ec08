"""The record to which the sandbox's kubelet is held is what a real one writes."""

import pytest

from tests.harness.pod_statuses import recorded, statuses_of
from tests.harness.waiting import eventually
from tests.node.builders import UNTIL_STOPPED, pod, shared_folder
from tests.node.control_plane import NODE

WHEN_TOLD = "until [ -e /shared/go ]; do sleep 1; done"
STORIES = {
    "success": {"script": WHEN_TOLD},
    "stop": {"script": UNTIL_STOPPED},
    "oom-kill": {
        "script": f"{WHEN_TOLD}; exec dd if=/dev/zero of=/dev/null bs=64M count=1",
        "memory": ("16Mi", "16Mi"),
    },
    "refusal": {"gpus": 9},
}


@pytest.mark.parametrize("story", STORIES)
async def test_the_real_kubelet_writes_the_recorded_statuses(bare_cluster, machine, story):
    cluster = bare_cluster
    async with statuses_of(cluster.client, story) as lines:
        [made] = await cluster.add(pod(story, **STORIES[story], nodeName=NODE, volumes=[shared_folder(story)]))
        await eventually(lambda: lines and not lines[-1].startswith("Pending"))
        if story in ("success", "oom-kill"):
            await machine.sh(f"touch /srv/{story}/go")
            await eventually(lambda: not lines[-1].startswith("Running"))
        await cluster.delete(made)
        await eventually(lambda: lines[-1] == "gone")
    # containerd may reap the container before it hears of the kill.
    assert [line.replace("Error 137", "OOMKilled 137") for line in lines] == recorded(story)

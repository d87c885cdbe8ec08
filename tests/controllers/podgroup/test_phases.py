"""What becomes of the PodGroups of earlier runs."""

import pytest

from muster.api import labels
from muster.api.resources import POD_GROUPS, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.changes import Changes
from muster.controllers.podgroup.phases import write_status
from muster.kube.writes import Verb
from tests.controllers.virtual import Virtual, workload
from tests.harness.builders import manifest


@pytest.mark.parametrize(("is_of_a_namesake", "is_over"), [(True, False), (False, True), (False, False)])
def test_an_earlier_group_stays_only_while_a_run_may_take_over_its_history(is_of_a_namesake, is_over):
    site, key = Virtual(gpus=0), Key("team", "train")
    site.put(workload("train"))
    uid = "deleted" if is_of_a_namesake else site.objects[WORKLOADS, key]["metadata"]["uid"]
    owner = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind, "name": "train", "uid": uid}
    group = manifest(POD_GROUPS, "train-1", spec={"schedulingPolicy": {"basic": {}}})
    group["metadata"] |= {"annotations": {labels.WORKLOAD: "train"}, "ownerReferences": [owner]}
    site.put(group, settle=False)
    changes = Changes(view := site.feed.cache.view(key, site.now))
    changes.set(Is.FINISHED, is_over, "PodGroupDeleted")

    step = write_status(changes.applied_to(view))

    writes = [(write.verb, write.key.name) for write in step.writes] if step else []
    assert writes == ([(Verb.DELETE, "train-1")] if is_of_a_namesake or is_over else [])

"""`muster replay --with`."""

import orjson
import pytest
import yaml
from msgspec.structs import replace
from typer.testing import CliRunner

from muster.api.wire import BadInputError
from muster.cli.main import app
from muster.journal.segments import JournalLimits
from muster.journal.what_if import RecordedDemand, compare, read_proposal
from muster.scheduler.config import SchedulerConfig
from tests.journal.recorded import end, random_history, record, short_story
from tests.scheduler.builders import GPU, gang, nodes, queue
from tests.scheduler.world import World


def write_queue(path, gpus, **spec):
    flavors = [{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    spec |= {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}
    queue = {"apiVersion": "muster.dev/v1alpha1", "kind": "ClusterQueue", "metadata": {"name": "q"}, "spec": spec}
    path.write_text(yaml.safe_dump(queue))
    return str(path)


def test_without_preemption_the_urgent_job_would_have_waited(tmp_path):
    short_story(tmp_path)
    result = CliRunner().invoke(app, ["replay", str(tmp_path), "--with", write_queue(tmp_path / "q.yaml", 8), "-ojson"])
    comparison = orjson.loads(result.output)

    waits = {c["workload"]: (c["configured"]["waited"], c["proposed"]["waited"]) for c in comparison["changed"]}
    assert waits["team/urgent"] == pytest.approx((0, 140), abs=0.1)
    assert waits["team/second"] == pytest.approx((360, 300), abs=0.1)
    assert (comparison["configured"]["preemptions"], comparison["proposed"]["preemptions"]) == (1, 0)


@pytest.mark.parametrize(
    ("gpus", "told"),
    [(16, "as proposed:   admitted after 0s on h100"), (4, "not admitted: needs 8 nvidia.com/gpu of flavor h100")],
)
def test_another_quota(tmp_path, gpus, told):
    world = record(World(nodes(2), queue(gpus=8)), JournalLimits(tmp_path))
    world.submit(gang("first"), gang("second")).wait(600).finish("first").wait(60).finish("second")
    end(world)
    output = CliRunner().invoke(app, ["replay", str(tmp_path), "--with", write_queue(tmp_path / "q.yaml", gpus)]).output
    assert "team/second\n  as configured: admitted after 10m on h100" in output
    assert told in output


def test_any_history_can_be_run_again_and_only_a_proposal_changes_it(tmp_path):
    changed = 0
    for seed in range(3):
        random_history(tmp_path / str(seed), seed)
        demand = RecordedDemand(tmp_path / str(seed))
        assert compare(demand, demand.policy, ()).changed == []
        other = replace(SchedulerConfig(), fair_sharing=not demand.policy.fair_sharing)
        changed += len(compare(demand, other, queue("a", gpus=0)).changed)
    assert changed


def test_a_file_that_cannot_be_used_is_named(tmp_path):
    path = tmp_path / "q.yaml"
    write_queue(path, 8, cohortNmae="all")
    with pytest.raises(BadInputError, match=r"q.yaml:1: ClusterQueue q: spec.cohortNmae: there is no such field"):
        read_proposal([path], "default")
    path.write_text("{apiVersion: batch/v1, kind: Job, metadata: {name: train}}")
    with pytest.raises(BadInputError, match="Job train: --with takes only ClusterQueue"):
        read_proposal([path], "default")

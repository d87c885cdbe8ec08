import pytest

from muster.api.resources import SECRETS
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError
from tests.harness.waiting import eventually


async def test_the_harness_names_what_the_operator_was_refused(bare_cluster):
    async with await Client.connect(bare_cluster.control_plane.operator_kubeconfig) as operator:
        with pytest.raises(ForbiddenError):
            await operator.list(SECRETS)
    assert await eventually(bare_cluster.operator.refusals) == ["list secrets"]
    bare_cluster.operator.forget()

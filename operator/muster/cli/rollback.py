"""`muster rollback`: undoes a DevicePolicy's canary or a MemoryPolicy's rollout."""

from typing import TYPE_CHECKING, Annotated

import typer

from muster.api.wire import BadInputError, Key
from muster.cli.options import Context, Kubeconfig, with_client
from muster.kube.errors import NotFoundError
from muster.reports.text import printable

if TYPE_CHECKING:
    from muster.api.resources import Resource
    from muster.kube.client import Client


def rollback(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A name, or devicepolicy/NAME or memorypolicy/NAME.")],
    *,
    comment: Annotated[
        str, typer.Option("--comment", "-m", metavar="TEXT", help="Why, for the status and the jobs concerned.")
    ] = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Roll back a DevicePolicy's canary, or a MemoryPolicy's latest rollout, until the policy's spec is changed."""
    import time

    from muster.api.resources import DEVICE_POLICIES, MEMORY_POLICIES
    from muster.controllers.dra.rollback import roll_back_canary
    from muster.controllers.memory_policy.rollback import roll_back_rollout

    kind, _, name = policy.rpartition("/")
    ways = {DEVICE_POLICIES: roll_back_canary, MEMORY_POLICIES: roll_back_rollout}
    kinds = [resource for resource in ways if kind.lower() in ("", resource.kind.lower(), resource.plural)]
    if not kinds or not name:
        raise BadInputError(f"{policy!r} is no policy: write NAME, devicepolicy/NAME or memorypolicy/NAME")

    async def act(client: "Client") -> str:
        resource = await _kind_of(client, kinds, name) if kinds[1:] else kinds[0]
        try:
            return await ways[resource](client, name, comment, time.time())
        except NotFoundError:
            raise _no_policy([resource], name) from None

    typer.echo(printable(with_client(kubeconfig, context, act)))


async def _kind_of(client: "Client", kinds: "list[Resource]", name: str) -> "Resource":
    """A bare name must belong to one policy only."""
    found = [resource for resource in kinds if await client.get_or_none(resource, Key("", name))]
    if not found:
        raise _no_policy(kinds, name)
    if found[1:]:
        raise BadInputError(f"two policies have that name: write devicepolicy/{name} or memorypolicy/{name}")
    return found[0]


def _no_policy(kinds: "list[Resource]", name: str) -> BadInputError:
    return BadInputError(f"there is no {' or '.join(resource.kind for resource in kinds)} {name}")

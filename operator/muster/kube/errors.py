"""The errors of talking to the API server. The text of each is one line that a user can act on."""

from muster.api.resources import GROUP, Resource


class KubeError(Exception):
    def __str__(self) -> str:
        return " ".join(super().__str__().split())


class ConfigError(KubeError):
    """There is no usable kubeconfig, or something that Muster needs to start is missing."""


class UnreachableError(KubeError):
    """No reply came. A write may have succeeded all the same."""


class NotLeaderError(KubeError):
    """This process does not hold the Lease, so it must not write."""


class ApiError(KubeError):
    """The API server refused the request."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message or f"the API server answered {status} {reason}")
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    def with_remedy(self, verb: str, resource: Resource) -> "ApiError":
        """Reword the refusal of a whole kind, to say what the cluster lacks and how to add it."""
        if self.status == 403:
            message = f"missing permission to {verb} {resource}: grant it with a role and a binding ({self.message})"
        elif self.status == 404 and resource.group == GROUP:
            message = f"the CRD {resource} is not installed: run `kubectl apply --server-side -f crds/`"
        elif self.status == 404:
            message = f"the cluster does not serve {resource} at {resource.version}: enable or install that API"
        else:
            message = self.message
        return api_error(self.status, self.reason, message)


class NotFoundError(ApiError):
    """The object, its namespace or its whole kind does not exist."""


class ConflictError(ApiError):
    """The object has changed since it was read, or already exists."""


class InvalidError(ApiError):
    """The request will never be accepted as it is."""


class ForbiddenError(ApiError):
    """The credentials, a permission, a quota or an admission policy stand in the way."""


class ExpiredError(ApiError):
    """The server no longer has the history that a watch or the next page of a list needs."""


_BY_STATUS: dict[int, type[ApiError]] = {
    400: InvalidError,
    401: ForbiddenError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    410: ExpiredError,
    413: InvalidError,
    422: InvalidError,
}


def api_error(status: int, reason: str, message: str, retry_after: float | None = None) -> ApiError:
    if status == 500 and ("request is too large" in message or "message larger than max" in message):
        status = 413  # etcd's refusal of a big object comes as a server error, but no retry will help
    return _BY_STATUS.get(status, ApiError)(status, reason, message, retry_after)

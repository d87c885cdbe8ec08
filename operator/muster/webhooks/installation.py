"""The settings that differ between installations, for generating the webhook configuration and the policies."""

from dataclasses import dataclass

from muster.api.wire import Json


def metadata(name: str) -> Json:
    return {"name": name, "labels": {"app.kubernetes.io/name": "muster"}}


@dataclass(frozen=True, slots=True)
class Installation:
    """The strings go into the manifests as they are, so a chart can pass its template expressions."""

    namespace: str  # Muster's own
    operator: str  # the user name that the operator writes as
    url: str = ""  # in place of the Service, for an operator outside the cluster
    kueue_labels: bool = False
    gpu_resources: str = (
        r"^(nvidia[.]com/(gpu|mig-).*|amd[.]com/gpu|(gpu[.]intel[.]com|deviceclass[.]resource[.]kubernetes[.]io)/.*)$"
    )

    @property
    def is_not_operator(self) -> dict[str, str]:
        return {"name": "not-muster", "expression": f"request.userInfo.username != '{self.operator}'"}

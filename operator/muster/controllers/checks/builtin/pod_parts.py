"""Reads from a Pod template what the http and dataAccess checks need: its ServiceAccount, images and data."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from muster.api import labels
from muster.api.wire import Json
from muster.parse.reading import parse


class _Named(Struct):
    name: str = ""
    kind: str = ""


class _Source(Struct, rename="camel"):
    secret_key_ref: _Named | None = None
    secret_ref: _Named | None = None
    secret: _Named | None = None


class _Variable(Struct, rename="camel"):
    value_from: _Source | None = None


class _Resources(Struct):
    requests: dict[str, str | int | float] | None = None
    limits: dict[str, str | int | float] | None = None


class ContainerParts(Struct, rename="camel"):
    name: str = ""
    image: str = ""
    resources: _Resources = field(default_factory=_Resources)
    env: list[_Variable] | None = None
    env_from: list[_Source] | None = None


class _ClaimSpec(Struct, rename="camel"):
    data_source: _Named | None = None
    data_source_ref: _Named | None = None


class _ClaimTemplate(Struct):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)


class _DataVolume(Struct, rename="camel"):
    """Any kind of volume source: they all use the same few names for what they refer to."""

    claim_name: str = ""
    secret_name: str = ""
    secret_ref: _Named | None = None
    node_publish_secret_ref: _Named | None = None
    sources: list[_Source] | None = None
    volume_claim_template: _ClaimTemplate = field(default_factory=_ClaimTemplate)


class _TemplateMetadata(Struct):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Spec(Struct, rename="camel"):
    service_account_name: str = ""
    service_account: str = ""  # the older spelling, which still counts
    containers: list[ContainerParts] | None = None
    init_containers: list[ContainerParts] | None = None
    volumes: list[dict[str, Any]] | None = None


class PodParts(Struct):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: _Spec = field(default_factory=_Spec)

    @property
    def service_account(self) -> str:
        return self.spec.service_account_name or self.spec.service_account or "default"

    @property
    def containers(self) -> list[ContainerParts]:
        return [*(self.spec.init_containers or ()), *(self.spec.containers or ())]

    def datasets(self) -> set[str]:
        return {name.strip() for name in (self.metadata.annotations or {}).get(labels.DATASETS, "").split(",")} - {""}

    def claims(self) -> set[str]:
        """A claim that an ephemeral volume is cloned from counts too."""
        names = set()
        for volume in self._volumes():
            spec = volume.volume_claim_template.spec
            origins = filter(None, (spec.data_source, spec.data_source_ref))
            names |= {volume.claim_name, *(o.name for o in origins if o.kind == "PersistentVolumeClaim")}
        return names - {""}

    def secrets(self) -> set[str]:
        """Those for pulling images are left out: the Pod never sees them."""
        names, sources, references = set(), list[_Source](), []
        for volume in self._volumes():
            names.add(volume.secret_name)
            references += [volume.secret_ref, volume.node_publish_secret_ref]
            sources += volume.sources or ()
        for container in self.containers:
            sources += container.env_from or ()
            sources += [variable.value_from for variable in container.env or () if variable.value_from]
        for source in sources:
            references += [source.secret, source.secret_ref, source.secret_key_ref]
        return (names | {reference.name for reference in references if reference}) - {""}

    def _volumes(self) -> Iterator[_DataVolume]:
        for index, volume in enumerate(self.spec.volumes or ()):
            for kind, source in volume.items():
                if isinstance(source, dict):
                    yield parse(source, _DataVolume, f"template.spec.volumes[{index}].{kind}")


def read_pod_parts(pod_set: Json) -> PodParts:
    return parse(pod_set["template"], PodParts, "template")

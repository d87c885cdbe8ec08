"""The imagePolicy check: refuses an image from the wrong registry, without a digest, or too vulnerable."""

from collections.abc import Iterator
from dataclasses import dataclass

from muster.api.admission_check import AdmissionCheck
from muster.api.check_settings import ImagePolicySettings
from muster.api.resources import Resource
from muster.api.wire import BadInputError, Json, Key
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest
from muster.controllers.checks.builtin.image_reference import Image, Repository, parse_image, parse_prefix
from muster.controllers.checks.builtin.vulnerability_reports import (
    SEVERITIES,
    VULNERABILITY_REPORTS,
    VulnerabilityIndex,
)
from muster.parse.reading import Wire, parse


class _Container(Wire):
    name: str = ""
    image: str = ""


class _ImageSource(Wire):
    reference: str = ""


class _ImageVolume(Wire):
    name: str = ""
    image: _ImageSource | None = None


class _PodSpec(Wire):
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None
    ephemeral_containers: tuple[_Container, ...] | None = None
    volumes: tuple[_ImageVolume, ...] | None = None


@dataclass(frozen=True, slots=True)
class WorkloadImages:
    """A Workload's images, each with the first place that names it."""

    spec_json: bytes
    images: dict[Image, str]
    fault: str = ""


class ImagePolicyCheck(BuiltinCheck):
    field = "image_policy"
    watches = (VULNERABILITY_REPORTS,)

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._allowed: dict[str, list[Repository]] = {}
        self._reports = VulnerabilityIndex()
        self._contents: dict[Key, WorkloadImages] = {}
        self._users: dict[Image, set[Key]] = {}

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        self._allowed.pop(name, None)
        self._faults.pop(name, None)
        if check and (policy := check.spec.image_policy):
            self._allowed[name] = []
            for index, text in enumerate(policy.allowed_registries):
                try:
                    self._allowed[name].append(parse_prefix(text))
                except BadInputError as error:
                    self._faults.setdefault(name, f"spec.imagePolicy.allowedRegistries[{index}]: {text!r}: {error}")

    def fault(self, check: AdmissionCheck) -> str:
        policy = check.spec.image_policy
        if policy and policy.max_severity and not self.context.is_served(VULNERABILITY_REPORTS):
            return (
                f"spec.imagePolicy.maxSeverity: {VULNERABILITY_REPORTS} cannot be read: "
                "install Trivy Operator, and let Muster list and watch them"
            )
        return super().fault(check)

    def on_event(self, resource: Resource, key: Key, obj: Json | None) -> None:
        self.context.requeue({user for image in self._reports.take(key, obj) for user in self._users.get(image, ())})

    def observe(self, key: Key, view: WorkloadView | None) -> None:
        if not view or view.is_over:
            self._forget(key)

    def answer(self, request: CheckRequest) -> CheckAnswer:
        policy, contents = request.check.spec.image_policy, self._images_of(request)
        assert policy
        if contents.fault:
            return CheckAnswer("Rejected", "BadImageReference", contents.fault)
        allowed = self._allowed[request.check.metadata.name]
        for image, place in contents.images.items():
            if allowed and not any(prefix.contains(image.repository) for prefix in allowed):
                message = f"{place} uses {image}, which is not from {' or '.join(map(str, allowed))}"
                return CheckAnswer("Rejected", "RegistryNotAllowed", message)
            if policy.require_digest and not image.digest:
                return CheckAnswer(
                    "Rejected", "DigestRequired", f"{place} uses {image}, which is not pinned by a digest"
                )
        return self._check_reports(policy, contents, request.view) or CheckAnswer("Ready", "ImagesAllowed")

    def _check_reports(
        self, policy: ImagePolicySettings, contents: WorkloadImages, view: WorkloadView
    ) -> CheckAnswer | None:
        if not policy.max_severity:
            return None
        namespaces, unscanned = {view.key.namespace, *policy.report_namespaces}, ""
        for image, place in contents.images.items():
            finding = self._reports.worst(image, namespaces)
            if not finding:
                unscanned = unscanned or f"{place} uses {image}, which has no VulnerabilityReport"
            elif finding.rank > SEVERITIES.index(policy.max_severity):
                found = f"vulnerabilities of severity {SEVERITIES[finding.rank]} ({finding.number})"
                message = f"{place} uses {image}, which has {found}; the highest allowed is {policy.max_severity}"
                return CheckAnswer("Rejected", "Vulnerable", message)
        if not unscanned or policy.when_unscanned == "Allow":
            return None
        # Reports expire and are made again, so a missing one withdraws nothing from a gang that runs.
        if policy.when_unscanned == "Wait" or view.is_under_way:
            return CheckAnswer("Pending", "Unscanned", unscanned, is_undecided=True)
        return CheckAnswer("Rejected", "Unscanned", unscanned)

    def _images_of(self, request: CheckRequest) -> WorkloadImages:
        key, spec_json = request.view.key, request.view.spec_json
        if (known := self._contents.get(key)) and known.spec_json == spec_json:
            return known
        self._forget(key)
        try:
            contents = WorkloadImages(spec_json, images_in(request.pod_sets()))
        except BadInputError as error:
            contents = WorkloadImages(spec_json, {}, str(error))
        self._contents[key] = contents
        for image in contents.images:
            self._users.setdefault(image, set()).add(key)
        return contents

    def _forget(self, key: Key) -> None:
        contents = self._contents.pop(key, None)
        for image in contents.images if contents else ():
            self._users[image].discard(key)
            if not self._users[image]:
                del self._users[image]


def images_in(pod_sets: list[Json]) -> dict[Image, str]:
    images: dict[Image, str] = {}
    for pod_set in pod_sets:
        suffix = f" of PodSet {pod_set.get('name')}" if len(pod_sets) > 1 else ""
        for place, text in _references(parse(pod_set["template"].get("spec"), _PodSpec, "template.spec")):
            try:
                images.setdefault(parse_image(text), place + suffix)
            except BadInputError as error:
                raise BadInputError(f"{place}{suffix}: {error}") from None
    return images


def _references(spec: _PodSpec) -> Iterator[tuple[str, str]]:
    for kind, containers in (
        ("container", spec.containers),
        ("init container", spec.init_containers),
        ("ephemeral container", spec.ephemeral_containers),
    ):
        yield from ((f"{kind} {container.name}", container.image) for container in containers or ())
    yield from ((f"volume {volume.name}", volume.image.reference) for volume in spec.volumes or () if volume.image)

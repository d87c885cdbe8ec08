"""The sandbox's control plane, with what a real node needs of it. It still listens only on loopback."""

import json
import secrets

import yaml

from tests.harness.control_plane import HarnessControlPlane

NODE = "node-1"
API_ADDRESS = "10.0.2.100"  # in the guest, where qemu relays it to loopback
SERVICE_ADDRESS = "10.96.0.1"


class NodeControlPlane(HarnessControlPlane):
    addresses = ("127.0.0.1", API_ADDRESS, SERVICE_ADDRESS)

    def guest_kubeconfig(self, user):
        file = self.credentials.write_kubeconfig(user, self._tokens[user])
        return json.dumps(yaml.safe_load(file.read_text().replace("127.0.0.1", API_ADDRESS)))

    def _apiserver(self):
        users = {"kubelet": (f"system:node:{NODE}", "system:nodes"), "kube-proxy": ("system:kube-proxy", "proxies")}
        self._tokens = {user: secrets.token_urlsafe() for user in users}
        with self.credentials.token_file.open("a") as file:
            file.writelines(f"{self._tokens[user]},{name},{user},{group}\n" for user, (name, group) in users.items())
        # Whatever it sends to a kubelet, a Pod or a Service goes through this socket to a proxy in the guest.
        self.egress = self.folder / "egress.sock"
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(self.egress)}}}
        selector = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
        selector["egressSelections"] = [{"name": "cluster", "connection": connection}]
        return _changed(
            super()._apiserver(),
            {
                "--advertise-address": API_ADDRESS,
                "--egress-selector-config-file": self._write("egress.json", selector),
                "--kubelet-preferred-address-types": "InternalIP",
                "--authorization-mode": "Node,RBAC",
                "--endpoint-reconciler-type": "lease",
                "--disable-admission-plugins": None,
            },
        )

    def _controller_manager(self):
        return _changed(
            super()._controller_manager(), {"--controllers": "*", "--root-ca-file": self.credentials.certificate}
        )


def _changed(component, flags):
    kept = [flag for flag in component.argv if flag.partition("=")[0] not in flags]
    component.argv = kept + [f"{flag}={value}" for flag, value in flags.items() if value]
    return component

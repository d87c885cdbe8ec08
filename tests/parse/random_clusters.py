"""Small seeded clusters, each with Pods to place, that can share one control plane without meeting.

A case's Pods select its nodes and its Pods by the label `case`, and its topology domains have names of their own.
"""

import random
from dataclasses import dataclass

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
VOLUMES = {
    "on-ssd": ({}, [{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}]),
    "on-new": ({}, [{"matchExpressions": [{"key": "age", "operator": "Lt", "values": ["2"]}]}]),
    "in-east": ({ZONE: "east"}, None),
}
RULES = ("selector", "node_affinity", "volume", "port", "anti_affinity", "affinity", "spread", "size")


@dataclass
class Case:
    name: str
    nodes: list
    strangers: list  # (Pod, its fate: "", "terminating", "succeeded" or "resizing")
    template: dict
    count: int


class Dice(random.Random):
    def __init__(self, seed, namespaces):
        super().__init__(seed)
        self.name, self.namespaces, self.theme = f"c{seed}", namespaces, RULES[seed % len(RULES)]

    def case(self):
        nodes = [self.node(f"{self.name}-n{number}") for number in range(self.randint(2, 3))]
        crowd = (
            self.randint(1, 3) if self.theme in ("port", "anti_affinity", "affinity", "spread") else self.randint(0, 2)
        )
        strangers = [self.stranger(number, self.choice(nodes)["metadata"]["name"]) for number in range(crowd)]
        return Case(self.name, nodes, strangers, self.template(), self.choice([1, 1, 2, 3]))

    def chance(self, probability):
        return self.random() < probability

    def node(self, name):
        labels = {"case": self.name, HOST: f"host-{name}", "age": str(self.randint(0, 4))}
        for key, values in (
            ("rack", [f"{self.name}-a", f"{self.name}-b"]),
            ("disk", ["ssd", "hdd"]),
            (ZONE, ["east", "west"]),
        ):
            if self.chance(0.9):
                labels[key] = self.choice(values)
        effect = self.choice(["NoSchedule", "NoSchedule", "PreferNoSchedule", "NoExecute"])
        taints = [{"key": "team", "value": self.choice("ab"), "effect": effect}] if self.chance(0.15) else []
        room = {"cpu": self.choice(["2", "3500m", "8"]), "memory": self.choice(["2Gi", "4G"])}
        room |= {GPU: self.choice("248"), "pods": self.choice(["1", "2", *["110"] * 6])}
        return {
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.chance(0.08)},
            "status": {"capacity": room, "allocatable": room},
        }

    def stranger(self, number, node):
        spec = {"nodeName": node, "containers": [self.container("main")], "tolerations": [{"operator": "Exists"}]}
        if self.theme == "port":
            spec["containers"][0]["ports"] = [self.port()]
        if self.chance(0.4 if self.theme == "anti_affinity" else 0.08):
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [self.term()]}}
        namespace = self.namespaces[self.chance(0.2)]
        metadata = {"name": f"{self.name}-s{number}", "namespace": namespace, "labels": self.labels()}
        return {"metadata": metadata, "spec": spec}, self.choice([""] * 7 + ["terminating", "succeeded", "resizing"])

    def template(self):
        spec = {"nodeSelector": {"case": self.name}, "containers": [self.container("main")], "affinity": {}}
        if self.chance(0.3):
            spec["tolerations"] = [self.choice(_TOLERATIONS)]
        for rule in dict.fromkeys([self.theme, *self.sample(RULES, self.choice([0, 0, 1]))]):
            getattr(self, f"add_{rule}")(spec)
        return {"metadata": {"labels": self.labels()}, "spec": spec}

    def labels(self):
        return {"case": self.name, "app": self.choice("xxy"), "run": self.choice("12")}

    def container(self, name):
        requests = {"cpu": self.choice(["0", "0.25", "500m", "1"]), "memory": self.choice(["0", "256Mi", "5e8"])}
        return {
            "name": name,
            "image": "none",
            "resources": {"requests": requests, "limits": {GPU: self.choice("0012")}},
        }

    def port(self):
        number = self.choice([80, 80, 80, 81])
        address, protocol = self.choice(["", "0.0.0.0", "127.0.0.2", "127.0.0.3"]), self.choice(["TCP"] * 4 + ["UDP"])
        return {"containerPort": number, "hostPort": number, "hostIP": address, "protocol": protocol}

    def selector(self):
        operator = self.choice(["In", "In", "In", "NotIn", "Exists"])
        app = {"key": "app", "operator": operator, "values": [] if operator == "Exists" else [self.choice("xxy")]}
        return {"matchLabels": {"case": self.name}, "matchExpressions": [app]}

    def term(self):
        elsewhere = [{"namespaces": self.namespaces[1:]}, {"namespaceSelector": {}}, _BY_NAMESPACE_LABEL]
        own_labels = self.choice([{}] * 4 + [{"matchLabelKeys": ["run"]}, {"mismatchLabelKeys": ["run"]}])
        term = {"labelSelector": self.selector(), "topologyKey": self.choice([HOST, "rack"])}
        return term | self.choice([{}] * 6 + elsewhere) | own_labels

    def add_selector(self, spec):
        spec["nodeSelector"]["disk"] = self.choice(["ssd", "hdd"])

    def add_node_affinity(self, spec):
        terms = [{"matchExpressions": self.sample(NODE_EXPRESSIONS, 2)} for _ in range(self.randint(1, 2))]
        if self.chance(0.3):
            name = {"key": "metadata.name", "operator": self.choice(["In", "NotIn"]), "values": [f"{self.name}-n0"]}
            terms[0]["matchFields"] = [name]
        spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}

    def add_volume(self, spec):
        claims = self.sample(sorted(VOLUMES), self.choice([1, 1, 2]))
        spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]

    def add_port(self, spec):
        spec["hostNetwork"] = self.chance(0.3)
        spec["containers"][0]["ports"] = [{"containerPort": 80} if spec["hostNetwork"] else self.port()]

    def add_anti_affinity(self, spec):
        spec["affinity"]["podAntiAffinity"] = {REQUIRED: [self.term() for _ in range(self.choice([1, 1, 2]))]}

    def add_affinity(self, spec):
        spec["affinity"]["podAffinity"] = {REQUIRED: [self.term() for _ in range(self.choice([1, 1, 2]))]}

    def add_spread(self, spec):
        spread = {"maxSkew": self.choice([1, 1, 1, 2]), "topologyKey": self.choice([HOST, "rack"])}
        spread |= {"whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector()}
        options = [{"minDomains": 3}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}]
        spec["topologySpreadConstraints"] = [spread | self.choice([{}, {}, {"matchLabelKeys": ["run"]}, *options])]

    def add_size(self, spec):
        spec["containers"].append({"name": "big", "image": "none", "resources": {"limits": self.choice(_SIZES)}})
        sidecar = self.container("sidecar") | {"restartPolicy": "Always"}
        spec["initContainers"] = self.sample([sidecar, self.container("init")], self.randint(0, 2))


_BY_NAMESPACE_LABEL = {"namespaceSelector": {"matchLabels": {"tier": "second"}}}
_SIZES = [{"cpu": "2"}, {"cpu": "3"}, {"memory": "1792Mi"}, {"memory": "3.5G"}, {GPU: "4"}, {"example.com/none": "1"}]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "team", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "team", "value": "a"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]
NODE_EXPRESSIONS = [
    {"key": "disk", "operator": "In", "values": ["ssd", "nvme"]},
    {"key": "disk", "operator": "NotIn", "values": ["ssd"]},
    {"key": "rack", "operator": "Exists"},
    {"key": ZONE, "operator": "DoesNotExist"},
    {"key": "age", "operator": "Gt", "values": ["1"]},
    {"key": "age", "operator": "Lt", "values": ["3"]},
]

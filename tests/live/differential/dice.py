"""Seeded choices, and the vocabulary that random nodes and pods share."""

import random

from tests import builders as b

REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
NAMESPACES = {"default": {}, "blue": {"team": "a"}, "green": {"team": "b"}}
# Named as Google names zones: the scheduler does not count a GCE disk whose zone it cannot parse.
ZONES = ["us-east1-a", "us-east1-b", "us-east1-c"]
NODE_LABELS = {
    b.ZONE: ZONES,
    "rack": ["r1", "r2", "r3", "r4", "r5", ""],
    "disk": ["ssd", "hdd"],
    "cores": ["2", "8", "016", "many"],
}
POD_LABELS = {"app": ["web", "db", "cache", "batch"], "tier": ["front", "back"], "rev": ["1", "2"]}
TOPOLOGY_KEYS = [b.HOSTNAME, b.HOSTNAME, b.ZONE, b.ZONE, "rack", "disk"]
IMAGES = {"app:1": 900, "big:latest": 3100, "host:5000/tool:latest": 450, "tiny:2": 9}
"""Sizes in MB, the same on every node: the scheduler keeps whichever size it heard of first."""
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]
PRIORITIES = [-5, 0, 1, 2, 3, 10, 100]


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, least, most):
        items = list(items)
        return self.sample(items, self.randint(least, min(most, len(items))))

    def several(self, make, least=1, most=2):
        return [make() for _ in range(self.randint(least, most))]

    def fields(self, **options):
        """Each field is (probability, value)."""
        return {name: value for name, (odds, value) in options.items() if self.chance(odds)}

    def labels(self, vocabulary, probability):
        return {
            k: self.choice(values) for k, values in vocabulary.items() if self.chance(probability)
        }

    def expression(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": self.some(vocabulary[key], 1, 2)} if "In" in operator else {}
        return {"key": key, "operator": operator, **values}

    def selector(self, vocabulary=POD_LABELS):
        if self.chance(0.05):
            return self.choice([None, {}])
        key = self.choice(list(vocabulary))
        if self.chance(0.6):
            return {"matchLabels": {key: self.choice(vocabulary[key])}}
        return {"matchExpressions": self.several(lambda: self.expression(vocabulary))}

    def node_term(self, names):
        def expression():
            if self.chance(0.2):
                operator, bound = self.choice(["Gt", "Lt"]), self.choice(["2", "8", "10", "x"])
                return {"key": "cores", "operator": operator, "values": [bound]}
            return self.expression(NODE_LABELS)

        def field():
            operator = self.choice(["In", "In", "NotIn"])
            return {"key": "metadata.name", "operator": operator, "values": [self.choice(names)]}

        return self.fields(
            matchExpressions=(0.85, self.several(expression)),
            matchFields=(0.25, self.several(field)),
        )

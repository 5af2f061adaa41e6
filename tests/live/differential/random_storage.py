"""Random storage classes, volumes, claims and CSI objects, and pods' uses of them."""

from tests import builders as b
from tests.live.differential.dice import BETA_REGION, BETA_ZONE, NODE_LABELS, REGION, ZONES

OWNER = "test/owner"
"""On a claim: the pod that is to own it, once that has a UID."""
DOOMED = "test/doomed"
"""On an object that is to be left terminating."""
_API = "storage.k8s.io/v1"
_DRIVERS = ["csi.test", "sized.test", "ebs.csi.aws.com", "pd.csi.storage.gke.io"]
_WAITING_CLASSES = ["local", "local", "anywhere", "zonal", "sized", "sized", "ebs"]


class Storage:
    def __init__(self, dice, node_names):
        self._dice, self._node_names = dice, node_names
        self.objects = self._classes() + [self._capacity(i) for i in range(5)]
        self.objects += [self._csi_node(name) for name in node_names if dice.chance(0.8)]
        bound = [self._bound(f"bound-{i}") for i in range(16)]
        self.objects += [self._attachment(i, dice.choice(bound)) for i in range(8)]
        waiting = [self._waiting(f"waiting-{i}") for i in range(14)]
        # No two are the same size: among equals the scheduler takes any.
        self.objects += [self._free_volume(i) for i in range(16)]
        self._usable, self._broken = bound + waiting, self._broken_claims()

    def mount(self, pod, odds, *, owns_its_claims):
        """The scheduler fails with an error on meeting a placed pod that does not own its claim."""
        dice, volumes = self._dice, []
        if pod["metadata"]["namespace"] == "default" and dice.chance(odds):
            names = dice.several(lambda: dice.choice(self._usable), 1, dice.choice([1, 3]))
            volumes += b.mounts(
                *names, *(dice.some(self._broken, 1, 2) if dice.chance(0.15) else [])
            )
            if dice.chance(0.2):
                volumes.insert(
                    dice.randint(0, len(volumes)),
                    self._ephemeral(pod["metadata"]["name"], owns_its_claims),
                )
        if dice.chance(odds / 2):
            volumes += [{"name": f"d{i}", **random_disk(dice)} for i in range(dice.randint(1, 2))]
        pod["spec"]["volumes"] = volumes

    def contest(self, holder, rival):
        """Make two pods want one ReadWriteOncePod claim, which no other pod has."""
        name = f"held-by-{holder['metadata']['name']}"
        self.objects += [b.volume(name), b.claim(name, name, modes=["ReadWriteOncePod"])]
        for pod in (holder, rival):
            pod["spec"]["volumes"].append(
                {"name": "contested", "persistentVolumeClaim": {"claimName": name}}
            )

    def _classes(self):
        zones = {"key": b.ZONE, "values": self._dice.some(ZONES, 1, 2)}
        return [
            b.storage_class("local"),
            b.storage_class("anywhere", "csi.test"),
            b.storage_class(
                "zonal", "csi.test", allowedTopologies=[{"matchLabelExpressions": [zones]}]
            ),
            b.storage_class("sized", "sized.test"),
            b.storage_class("ebs", "kubernetes.io/aws-ebs"),
            b.storage_class("immediate", "csi.test", volumeBindingMode="Immediate"),
            b.thing(_API, "CSIDriver", "sized.test", spec={"storageCapacity": True}),
            b.thing(_API, "CSIDriver", "csi.test", spec={}),
        ]

    def _capacity(self, number):
        dice = self._dice
        fields = dice.fields(
            nodeTopology=(0.9, dice.selector(NODE_LABELS)),
            capacity=(0.9, f"{dice.randint(0, 9)}Gi"),
            maximumVolumeSize=(0.3, f"{dice.randint(0, 5)}Gi"),
        )
        return b.thing(
            _API, "CSIStorageCapacity", f"room-{number}", storageClassName="sized", **fields
        )

    def _csi_node(self, name):
        dice = self._dice
        drivers = [
            {"name": driver, "nodeID": name}
            | dice.fields(allocatable=(0.8, {"count": dice.randint(0, 3)}))
            for driver in dice.some(_DRIVERS, 1, 4)
        ]
        return b.thing(_API, "CSINode", name, spec={"drivers": drivers})

    def _attachment(self, number, volume):
        spec = {
            "attacher": self._dice.choice(["csi.test", *_DRIVERS]),
            "nodeName": self._dice.choice(self._node_names),
            "source": {"persistentVolumeName": volume},
        }
        return b.thing(_API, "VolumeAttachment", f"attachment-{number}", spec=spec)

    def _reach(self, odds):
        terms = self._dice.several(lambda: self._dice.node_term(self._node_names))
        return self._dice.fields(nodeAffinity=(odds, {"required": {"nodeSelectorTerms": terms}}))

    def _bound(self, name):
        dice = self._dice
        in_tree = [
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
            {"gcePersistentDisk": {"pdName": name}},
        ]
        zones, regions = (
            [*ZONES[:2], "__".join(ZONES[::2]), "__".join(ZONES[1:])],
            ["east", "east__west"],
        )
        labels = dice.labels(
            {b.ZONE: zones, BETA_ZONE: zones, REGION: regions, BETA_REGION: regions}, 0.15
        )
        modes = ["ReadWriteOncePod" if dice.chance(0.25) else "ReadWriteOnce"]
        source = dice.choice([None, None, None, *in_tree])
        self.objects += [
            b.volume(name, labels=labels, source=source, **self._reach(0.3)),
            b.claim(name, name, modes=modes),
        ]
        return name

    def _waiting(self, name):
        dice = self._dice
        claim = b.claim(
            name,
            size=f"{dice.randint(1, 6)}Gi",
            storage_class=dice.choice(_WAITING_CLASSES),
            modes=[dice.choice(["ReadWriteOnce"] * 5 + ["ReadWriteMany", "ReadWriteOncePod"])],
            **dice.fields(
                volumeMode=(0.1, "Block"),
                selector=(0.2, dice.selector({"speed": ["fast", "slow"]})),
                volumeAttributesClassName=(0.05, "gold"),
            ),
        )
        if dice.chance(0.15):
            selected = {"volume.kubernetes.io/selected-node": dice.choice(self._node_names)}
            claim["metadata"]["annotations"] |= selected
        self.objects.append(claim)
        return name

    def _free_volume(self, number):
        dice = self._dice
        volume = b.volume(
            f"free-{number}",
            size=f"{dice.randint(1, 8) * 1024 + number}Mi",
            storage_class=dice.choice(["local", "local", *_WAITING_CLASSES]),
            labels=dice.labels({"speed": ["fast", "slow"]}, 0.7),
            **self._reach(0.4),
            **dice.fields(
                on=(0.5, dice.choice(self._node_names)),
                volumeMode=(0.1, "Block"),
                accessModes=(0.3, ["ReadWriteOnce", "ReadWriteMany"]),
                volumeAttributesClassName=(0.05, "gold"),
            ),
        )
        # One volume at most names each claim: of several, the scheduler takes any.
        if dice.chance(0.2):
            volume["spec"]["claimRef"] = {
                "namespace": "default",
                "name": f"waiting-{number}",
            } | dice.fields(uid=(0.2, "other"))
        volume["status"] |= dice.fields(phase=(0.1, "Released"))
        volume["metadata"] |= dice.fields(annotations=(0.07, {DOOMED: ""}))
        return volume

    def _broken_claims(self):
        deleting, half_bound = b.claim("deleting", "bound-0"), b.claim("half-bound", "bound-1")
        deleting["metadata"]["annotations"][DOOMED] = ""
        half_bound["metadata"]["annotations"] = {}
        claims = [
            deleting,
            half_bound,
            b.claim("lost", "gone") | {"status": {"phase": "Lost"}},
            b.claim("dangling", "gone"),
            b.claim("immediate", storage_class="immediate"),
            b.claim("classless", storage_class="unknown"),
        ]
        self.objects += claims
        return ["missing", *(claim["metadata"]["name"] for claim in claims)]

    def _ephemeral(self, pod_name, is_owned):
        dice = self._dice
        volume = dice.choice([None, None, f"bound-{dice.randrange(16)}", "gone"])
        claim = b.claim(f"{pod_name}-scratch", volume, storage_class=dice.choice(_WAITING_CLASSES))
        claim["metadata"]["annotations"] |= dice.fields(
            **{OWNER: (1 if is_owned else 0.75, pod_name)}
        )
        self.objects += [claim] if dice.chance(0.8) else []
        template = {"spec": b.claim("template")["spec"]}
        return {"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}


def random_disk(dice):
    name, shared = dice.choice("ab"), {"readOnly": dice.chance(0.5)}
    monitors = dice.some(["m1", "m2", "m3"], 1, 2)
    return dice.choice(
        [
            {"awsElasticBlockStore": {"volumeID": dice.choice(["vol-a", "vol-bound-2"]), **shared}},
            {"gcePersistentDisk": {"pdName": name, **shared}},
            {
                "iscsi": {
                    "targetPortal": "portal",
                    "iqn": f"iqn.2001-04.com.example:{name}",
                    "lun": 0,
                    **shared,
                }
            },
            {"rbd": {"monitors": monitors, "image": name, **shared}},
            {"csi": {"driver": "csi.test"}},
            {"emptyDir": {"sizeLimit": "100Gi"}},
        ]
    )

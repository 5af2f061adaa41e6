"""In-tree disks, and the CSI drivers that have taken them over."""

from typing import NamedTuple

from extender.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from extender.model.selector import NodeTerm, Requirement
from extender.model.storage import Volume
from extender.model.volumes import AZURE_DISK, CINDER, EBS, GCE_PD, PORTWORX


class Plugin(NamedTuple):
    provisioner: str
    driver: str
    zone_label: str = ""
    """The label that the driver puts on nodes, if its volumes' zones are translated."""


PLUGINS = {
    EBS: Plugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"),
    GCE_PD: Plugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone"),
    AZURE_DISK: Plugin("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    CINDER: Plugin(
        "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
    ),
    PORTWORX: Plugin("kubernetes.io/portworx-volume", "pxd.portworx.com"),
}
DRIVER_OF_PROVISIONER = {plugin.provisioner: plugin.driver for plugin in PLUGINS.values()}


def migrated_terms(volume: Volume, plugin: Plugin) -> tuple[NodeTerm, ...] | None:
    """A volume's node affinity in its driver's labels. New nodes may lack those that it names."""
    terms = volume.node_terms
    named = {requirement.key for term in terms or () for requirement in term.labels}
    zones = [key for keys in (named, volume.labels) for key in (ZONE, BETA_ZONE) if key in keys]
    if not terms and not zones:
        return None
    zone = zones[0] if zones else ZONE
    renamed = {zone: plugin.zone_label} | ({BETA_REGION: REGION} if zone == BETA_ZONE else {})
    from_label = []
    if zones and zone not in named:
        values = frozenset(volume.labels[zone].split("__"))
        from_label = [Requirement(plugin.zone_label, "In", values)]
    return tuple(
        NodeTerm((*(r._replace(key=renamed.get(r.key, r.key)) for r in term.labels), *from_label))
        for term in terms or [NodeTerm(())]
    )

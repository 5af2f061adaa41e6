"""The marks that make a pod a member of a gang, and the PodGroups that say how many must start."""

from typing import NamedTuple

from extender.model.fields import Json, each, integer, nested, text
from extender.model.pod import Pod

MIN_MEMBERS = "kube-extender.io/min-members"
WITHIN = "kube-extender.io/within"

# Three projects each have a kind called PodGroup.
PLUGINS_GROUP = "PodGroup.scheduling.x-k8s.io"
VOLCANO_GROUP = "PodGroup.scheduling.volcano.sh"
NATIVE_GROUP = "PodGroup.scheduling.k8s.io"
GROUP_KINDS = (PLUGINS_GROUP, VOLCANO_GROUP, NATIVE_GROUP)

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
_VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"
_VOLCANO_NEW_ANNOTATION = "scheduling.volcano.sh/group-name"


class Gang(NamedTuple):
    namespace: str
    name: str
    kind: str
    """One of GROUP_KINDS, or else the kind of the members' controller."""
    controller_uid: str = ""


class Terms(NamedTuple):
    minimum: int
    within: str = ""
    """A node label that must have one value across the gang."""


def gang_of(pod: Pod) -> Gang | None:
    notes = pod.annotations
    if name := pod.labels.get(GROUP_LABEL):
        return Gang(pod.namespace, name, PLUGINS_GROUP)
    if notes and (name := notes.get(_VOLCANO_ANNOTATION) or notes.get(_VOLCANO_NEW_ANNOTATION)):
        return Gang(pod.namespace, name, VOLCANO_GROUP)
    if pod.spec.scheduling_group:
        return Gang(pod.namespace, pod.spec.scheduling_group, NATIVE_GROUP)
    if not notes or not has_our_marks(pod):
        return None
    if owner := pod.controller:
        return Gang(pod.namespace, owner.name, owner.kind, owner.uid)
    return Gang(pod.namespace, pod.name, "Pod", pod.uid)


def has_our_marks(pod: Pod) -> bool:
    return MIN_MEMBERS in pod.annotations or WITHIN in pod.annotations


def parse_pod_group(raw: Json) -> Terms:
    """Read the PodGroup of scheduler-plugins or of Volcano."""
    return Terms(max(1, nested(raw, "spec", integer, "minMember")))


def parse_native_pod_group(raw: Json) -> Terms:
    minimum = nested(raw, "spec", nested, "schedulingPolicy", nested, "gang", integer, "minCount")
    keys = nested(raw, "spec", nested, "schedulingConstraints", each, "topology", text, "key")
    return Terms(max(1, minimum), keys[0] if keys else "")

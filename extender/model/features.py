"""The features that a node must declare before it can run a pod."""

from extender.model.fields import Json, each, flag, text

RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"
HOST_NETWORK_IN_USER_NAMESPACE = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"


def required_features(spec: Json) -> frozenset[str]:
    by_container = each(spec, "containers", _needs) + each(spec, "initContainers", _needs)
    features = {feature for needs in by_container for feature in needs}
    if spec.get("hostUsers") is False and flag(spec, "hostNetwork"):
        features.add(HOST_NETWORK_IN_USER_NAMESPACE)
    return frozenset(features)


def _needs(container: Json) -> list[str]:
    needs = []
    if "RestartAllContainers" in each(container, "restartPolicyRules", text, "action"):
        needs.append(RESTART_ALL_CONTAINERS)
    if any(each(container, "volumeMounts", dict.get, "bindMountOptions")):
        needs.append(BIND_MOUNT_OPTIONS)
    return needs

"""Cuts an object down to what a snapshot holds."""

from extender.feed.kinds import KINDS
from extender.feed.shapes import cut
from extender.model.fields import Json


def trim(obj: Json) -> Json:
    kept: Json = cut(obj, KINDS[obj["kind"]].fields)
    if obj["kind"] == "Pod":
        _drop_settled_statuses(kept["spec"], kept.get("status", {}))
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **kept}


def _drop_settled_statuses(spec: Json, status: Json) -> None:
    """A container's status matters only while a resize makes it differ from the spec."""
    if any(condition["type"] == "PodResizePending" for condition in status.get("conditions", ())):
        return  # If the resize is infeasible, the statuses alone count.
    wanted = {
        container["name"]: container.get("resources", {}).get("requests")
        for container in (*spec["containers"], *spec.get("initContainers", ()))
    }

    def differs(one: Json) -> bool:
        held = (one.get("resources", {}).get("requests"), one.get("allocatedResources"))
        return any(amounts not in (None, wanted.get(one["name"])) for amounts in held)

    for key in ("containerStatuses", "initContainerStatuses"):
        if resizing := list(filter(differs, status.pop(key, ()))):
            status[key] = resizing

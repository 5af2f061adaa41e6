"""A second copy of the annotations that rules gave a pod, kept where manifests do not reach.

A manifest copied from a running pod holds that pod's annotations, and each `kubectl apply` writes
them over the ones that rules chose. The receipt's key holds the pod's UID, so a receipt that was
copied along with them is another pod's, and is ignored.
"""

import json
from collections.abc import Mapping

from extender.model.frozen import FrozenMap

_PREFIX = "kube-extender.io/given-"


def with_receipt(uid: str, given: Mapping[str, str]) -> dict[str, str]:
    """The annotations for a Binding."""
    if not given:
        return {}
    receipt = json.dumps(dict(given), separators=(",", ":"), ensure_ascii=False)
    return {**given, _PREFIX + uid: receipt}


def as_given(uid: str, annotations: FrozenMap[str]) -> FrozenMap[str]:
    """A bound pod's annotations, with what its receipt says in place of the receipt."""
    key = _PREFIX + uid
    if key not in annotations:
        return annotations
    try:
        given = json.loads(annotations[key])
    except (ValueError, RecursionError):
        return annotations
    if not isinstance(given, dict) or not all(isinstance(text, str) for text in given.values()):
        return annotations
    return FrozenMap({name: text for name, text in annotations.items() if name != key} | given)

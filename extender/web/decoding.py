"""Request bodies into the service's calls. A bad one raises BadBody or FieldError."""

from typing import TypeVar

import orjson
from pydantic import ValidationError

from extender.model.fields import FieldError, Json, each, nested
from extender.model.meta import parse_identity
from extender.model.node import parse_node
from extender.model.pod import Pod, parse_pod
from extender.web import wire
from extender.webhook.calls import BindCall, Call

M = TypeVar("M", bound=wire.Message)


# A decoded value takes far more memory than its text, so bytes alone are no limit. 5,000 whole
# nodes have about 4 million.
MAX_VALUES = 10_000_000

_NO_NAMES = b',"NodeNames":[]}'


class BadBody(Exception):
    def __init__(self, problem: str, status: int = 400) -> None:
        super().__init__(problem)
        self.status = status


class CallDecoder:
    """Reads filter and prioritize requests.

    The scheduler puts the names last, and in decide mode sends the same ones for pod after pod.
    Comparing those bytes with the last request's is much quicker than decoding them again.
    """

    def __init__(self) -> None:
        self._names: list[str] = []
        self._ending = _NO_NAMES

    def decode(self, body: bytes) -> tuple[Call, list[Json] | None]:
        """The call, and the node objects as they were sent, if they were."""
        if self._names and body.endswith(self._ending):
            args = _decode(body[: -len(self._ending)] + _NO_NAMES, wire.ExtenderArgs)
            if args.NodeNames == []:  # Else another spelling of the key came later.
                return Call(_pod(args.Pod), self._names), None
        args = _decode(body, wire.ExtenderArgs)
        pod = _pod(args.Pod)
        if args.NodeNames or args.Nodes is None:
            self._names = args.NodeNames or []
            self._ending = b',"NodeNames":%b}' % orjson.dumps(self._names)
            return Call(pod, self._names), None
        nodes = nested({"Nodes": {"items": args.Nodes.items}}, "Nodes", each, "items", parse_node)
        return Call(pod, [node.name for node in nodes], nodes), args.Nodes.items


decode_call = CallDecoder().decode


def decode_preemption(body: bytes) -> tuple[Pod, dict[str, list[str]]]:
    """The pod, and the UIDs of the proposed victims by node."""
    args = _decode(body, wire.ExtenderPreemptionArgs)
    proposed = {node: [p.UID for p in v.Pods] for node, v in args.NodeNameToMetaVictims.items()}
    for node, victims in args.NodeNameToVictims.items():
        try:
            proposed[node] = [p.uid for p in each({"Pods": victims.Pods}, "Pods", parse_identity)]
        except FieldError as error:
            raise error.under("NodeNameToVictims", node) from None
    return _pod(args.Pod), proposed


def decode_bind(body: bytes) -> BindCall:
    args = _decode(body, wire.ExtenderBindingArgs)
    return BindCall(args.PodNamespace, args.PodName, args.PodUID, args.Node)


def _pod(raw: Json) -> Pod:
    return nested({"Pod": raw}, "Pod", parse_pod)


def _decode(body: bytes, message: type[M]) -> M:
    if len(body) > MAX_VALUES and sum(map(body.count, b",[{")) > MAX_VALUES:
        raise BadBody(f"the body has more than {MAX_VALUES:,} values", 413)
    try:
        return message.model_validate(orjson.loads(body))
    except orjson.JSONDecodeError as error:
        raise BadBody(f"the body is not JSON: {error}") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        text = "expected an object" if problem["type"] == "model_type" else problem["msg"]
        raise FieldError(text.removeprefix("Value error, "), *problem["loc"] or ["body"]) from None

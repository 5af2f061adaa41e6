"""The extender protocol's messages. Pods and nodes stay plain JSON: the model reads those."""

from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from extender.model.fields import Json

PodJson = Annotated[Json, Field(description="A core/v1 Pod.")]
NodeJson = Annotated[
    Any, Field(json_schema_extra={"type": "object"}, description="A core/v1 Node.")
]
Required = Annotated[str, Field(min_length=1)]


class Message(BaseModel):
    """Read as Go's decoder would: keys in any case, and null the same as absent."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys_our_way(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        spellings = _spellings(cls)
        return {spellings.get(k.lower(), k): v for k, v in data.items() if v is not None}


@cache
def _spellings(message: type[Message]) -> dict[str, str]:
    return {name.lower(): name for name in message.model_fields}


class NodeList(Message):
    items: list[NodeJson] = []


class ExtenderArgs(Message):
    """A pod, and the nodes on offer: by name with `nodeCacheCapable`, else whole."""

    Pod: PodJson
    NodeNames: Annotated[list[str], Field(fail_fast=True)] | None = None
    Nodes: NodeList | None = None

    @model_validator(mode="after")
    def _offers_nodes(self) -> Self:
        if self.NodeNames is None and self.Nodes is None:
            raise ValueError("NodeNames or Nodes is required")
        return self


class ExtenderFilterResult(Message):
    """The nodes that fit, in the form in which they were offered."""

    NodeNames: list[str] | None
    Nodes: NodeList | None
    FailedNodes: dict[str, str] = Field(description="The reason for each rejected node.")
    FailedAndUnresolvableNodes: dict[str, str] = Field(
        description="The rejected nodes that the scheduler's preemption should leave alone."
    )
    Error: str = Field(description="Set when the extender failed, not when no node fits.")


class HostPriority(Message):
    Host: str
    Score: int = Field(ge=0, le=10)


class MetaPod(Message):
    UID: Required


class MetaVictims(Message):
    Pods: list[MetaPod] = []
    NumPDBViolations: int = 0


class Victims(Message):
    Pods: list[PodJson] = []
    NumPDBViolations: int = 0


class ExtenderPreemptionArgs(Message):
    """A pod, and the scheduler's victims by node: by UID with `nodeCacheCapable`, else whole."""

    Pod: PodJson
    NodeNameToMetaVictims: dict[str, MetaVictims] = {}
    NodeNameToVictims: dict[str, Victims] = {}


class ExtenderPreemptionResult(Message):
    NodeNameToMetaVictims: dict[str, MetaVictims]
    Error: str = Field("", description="For people: the scheduler does not read it.")


class ExtenderBindingArgs(Message):
    PodName: Required
    PodNamespace: Required
    PodUID: str = ""
    Node: Required


class ErrorResult(Message):
    Error: str = Field(description="Empty on success.")

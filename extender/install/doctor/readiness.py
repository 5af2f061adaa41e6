"""Asks an extender that is not ready for the reason. Until it is, its scheduler never starts."""

from typing import NamedTuple

from extender.install.doctor.result import Result, finding
from extender.kube.client import KubeClient
from extender.kube.errors import KubeError


class Unready(NamedTuple):
    """The extender's container in a scheduler's pod."""

    namespace: str
    pod: str
    container: str
    probe_port: int | None


async def check_readiness(client: KubeClient, extender: Unready) -> list[Result]:
    """Reaches its /readyz through the API server."""
    namespace, pod, container, port = extender
    text = f"the extender in pod {namespace}/{pod} is not ready"
    if port:
        try:
            await client.get_text(f"/api/v1/namespaces/{namespace}/pods/{pod}:{port}/proxy/readyz")
        except KubeError as error:
            text += f": {error}"
        else:
            return []  # It has become ready since the kubelet last looked.
    return [finding(text, f"for more, run kubectl logs -n {namespace} {pod} -c {container}")]

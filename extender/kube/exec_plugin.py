"""Runs a kubeconfig's credential plugin, such as those of EKS, GKE and AKS."""

import asyncio
import base64
import os
from asyncio.subprocess import DEVNULL, PIPE

import orjson
from pydantic import AwareDatetime, Field

from extender.kube.errors import CredentialsError
from extender.kube.kubeconfig import Cluster, Exec, Section, validate
from extender.kube.resources import Json

PLUGIN_TIMEOUT = 60.0


class Issued(Section):
    token: str | None = Field(None, repr=False)
    certificate: bytes | None = Field(None, alias="clientCertificateData")
    key: bytes | None = Field(None, alias="clientKeyData", repr=False)
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _Output(Section):
    status: Issued


async def run_plugin(plugin: Exec, cluster: Cluster) -> Issued:
    name = f"credential plugin {plugin.command}"
    env = os.environ | {variable.name: variable.value for variable in plugin.env}
    env["KUBERNETES_EXEC_INFO"] = orjson.dumps(_exec_info(plugin, cluster)).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot run {name}: {error}. {plugin.install_hint}") from None
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(), PLUGIN_TIMEOUT)
    except TimeoutError:
        raise CredentialsError(f"{name} gave no answer in {PLUGIN_TIMEOUT:g} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        said = stderr.decode(errors="replace")[-400:]
        raise CredentialsError(f"{name} exited with status {process.returncode}: {said}")
    try:
        issued = validate(_Output, orjson.loads(stdout), f"{name}'s output").status
    except orjson.JSONDecodeError:
        raise CredentialsError(f"{name} did not print JSON") from None
    if not (issued.token or issued.certificate):
        raise CredentialsError(f"{name} gave neither a token nor a client certificate")
    return issued


def _exec_info(plugin: Exec, cluster: Cluster) -> Json:
    spec: Json = {"interactive": False}
    if plugin.provide_cluster_info:
        extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
        spec["cluster"] = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(cluster.authority() or b"").decode(),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
    return {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}

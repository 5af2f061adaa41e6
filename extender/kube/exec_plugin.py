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
LOGIN_TIMEOUT = 900.0  # at a terminal, where a person may be typing a code into a browser

_STDIN, _STDERR = 0, 2


class Issued(Section):
    token: str | None = Field(None, repr=False)
    certificate: bytes | None = Field(None, alias="clientCertificateData")
    key: bytes | None = Field(None, alias="clientKeyData", repr=False)
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _Output(Section):
    status: Issued


async def run_plugin(plugin: Exec, cluster: Cluster) -> Issued:
    """The plugin shares our standard error, where it shows its prompts and says why it failed."""
    name = f"credential plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(_STDIN)
    if plugin.interactive_mode == "Always" and not interactive:
        raise CredentialsError(f"{name} needs a terminal, and standard input is not one")
    timeout = LOGIN_TIMEOUT if interactive or os.isatty(_STDERR) else PLUGIN_TIMEOUT
    env = os.environ | {variable.name: variable.value for variable in plugin.env}
    env["KUBERNETES_EXEC_INFO"] = orjson.dumps(_exec_info(plugin, cluster, interactive)).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=env,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
        )
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot run {name}: {error}. {plugin.install_hint}") from None
    try:
        stdout, _ = await asyncio.wait_for(process.communicate(), timeout)
    except TimeoutError:
        raise CredentialsError(f"{name} gave no answer in {timeout:g} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise CredentialsError(f"{name} exited with status {process.returncode}")
    try:
        issued = validate(_Output, orjson.loads(stdout), f"{name}'s output").status
    except orjson.JSONDecodeError:
        raise CredentialsError(f"{name} did not print JSON") from None
    if not (issued.token or issued.certificate):
        raise CredentialsError(f"{name} gave neither a token nor a client certificate")
    return issued


def _exec_info(plugin: Exec, cluster: Cluster, interactive: bool) -> Json:
    spec: Json = {"interactive": interactive}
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

"""Finds the cluster and the user, by kubectl's rules. No error quotes a secret."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from extender.documents.errors import InputError
from extender.documents.reading import parse_documents
from extender.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _beside_kubeconfig(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path


def _locate_command(command: str, info: ValidationInfo) -> str:
    return str(_beside_kubeconfig(Path(command), info)) if "/" in command else command


_File = Annotated[Path, AfterValidator(_beside_kubeconfig)]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError("expected a mapping")
        return {name: value for name, value in fields.items() if value not in (None, "")}


class _Named(Section):
    name: str = ""


class Cluster(Section):
    server: str
    certificate_authority: _File | None = None
    certificate_authority_data: Base64Bytes | None = None
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = Field(None, repr=False)
    extensions: list[dict[str, Any]] = []

    def authority(self) -> bytes | None:
        return self.certificate_authority_data or read_file(self.certificate_authority)


class _Variable(_Named):
    value: str = Field("", repr=False)


class Exec(Section):
    api_version: Literal[
        "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
    ] = Field(alias="apiVersion")
    command: Annotated[str, AfterValidator(_locate_command)]
    args: list[str] = Field([], repr=False)
    env: list[_Variable] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class User(Section):
    token: str | None = Field(None, repr=False)
    token_file: _File | None = Field(None, alias="tokenFile")
    client_certificate: _File | None = None
    client_certificate_data: Base64Bytes | None = None
    client_key: _File | None = None
    client_key_data: Base64Bytes | None = Field(None, repr=False)
    exec: Exec | None = None
    # Read only to be refused: ignoring one would have us act as somebody else.
    auth_provider: object = Field(None, repr=False)
    username: str | None = None
    impersonate: str | None = Field(None, alias="as")


@dataclass(frozen=True, slots=True)
class Context:
    cluster: Cluster
    user: User
    namespace: str


class _ContextEntry(Section):
    cluster: str = ""
    user: str = ""
    namespace: str = "default"


class _NamedCluster(_Named):
    cluster: Cluster


class _NamedUser(_Named):
    user: User = User.model_construct()


class _NamedContext(_Named):
    context: _ContextEntry


class _Kubeconfig(Section):
    """Entries stay unchecked until chosen, so that a broken one that is not in use does no harm."""

    current_context: str = ""
    clusters: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []
    contexts: list[dict[str, Any]] = []


_S = TypeVar("_S", bound=Section)


def find_context(kubeconfig: Path | None, name: str | None = None) -> Context:
    """From `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    if kubeconfig:
        return _read_context([kubeconfig], name)
    listed = os.environ.get("KUBECONFIG")
    wanted = listed or "~/.kube/config"
    # Path's own methods raise for a user without a home folder, as in most containers.
    paths = map(os.path.expanduser, wanted.split(os.pathsep))
    if found := list(map(Path, filter(os.path.exists, paths))):
        return _read_context(found, name)
    # Whoever named a file or a context did not mean the cluster that this pod happens to run in.
    if not (listed or name) and (own := _service_account()):
        return own
    raise CredentialsError(
        f"no cluster found: there is no kubeconfig at {wanted}; pass --kubeconfig"
    )


def _service_account() -> Context | None:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host or not (SERVICE_ACCOUNT / "token").exists():
        return None
    host = f"[{host}]" if ":" in host else host
    cluster = Cluster.model_construct(
        server=f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        certificate_authority=SERVICE_ACCOUNT / "ca.crt",
    )
    file = SERVICE_ACCOUNT / "namespace"
    namespace = file.read_text().strip() if file.exists() else "default"
    return Context(cluster, User.model_construct(token_file=SERVICE_ACCOUNT / "token"), namespace)


def _read_context(paths: Sequence[Path], chosen: str | None) -> Context:
    """The first file to define a thing wins."""
    files = {path: _read(path) for path in paths}
    where = f"kubeconfig {', '.join(map(str, paths))}"

    def find(model: type[_S], section: str, name: str) -> _S:
        for path, config in files.items():
            for entry in getattr(config, section):
                if str(entry.get("name")) == name:
                    return validate(model, entry, f"kubeconfig {path}", path.absolute().parent)
        raise CredentialsError(f"{where}: {section} has no entry named {name!r}")

    current = next(filter(None, (config.current_context for config in files.values())), None)
    if not (chosen := chosen or current):
        raise CredentialsError(f"{where}: current-context is not set; pass --context")
    context = find(_NamedContext, "contexts", chosen).context
    cluster = find(_NamedCluster, "clusters", context.cluster).cluster
    user = find(_NamedUser, "users", context.user).user if context.user else User.model_construct()
    if user.auth_provider or user.username or user.impersonate:
        raise CredentialsError(
            f"{where}: user {context.user!r} has auth-provider, username or as, which are not "
            "supported; use a token, a client certificate or an exec plugin"
        )
    return Context(cluster, user, context.namespace)


def validate(model: type[_S], fields: object, where: str, directory: Path | None = None) -> _S:
    try:
        return model.model_validate(fields, context=directory)
    except ValidationError as error:
        first = error.errors()[0]
        parts = (where, ".".join(map(str, first["loc"])), first["msg"])
        raise CredentialsError(": ".join(filter(None, parts))) from None


def read_file(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise CredentialsError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path) -> _Kubeconfig:
    where = f"kubeconfig {path}"
    try:
        documents = parse_documents(read_file(path) or b"", where)
    except InputError as error:
        raise CredentialsError(str(error)) from None
    if len(documents) > 1:
        raise CredentialsError(f"{where}: holds several documents; list their files in KUBECONFIG")
    return validate(_Kubeconfig, documents[0].data if documents else {}, where)

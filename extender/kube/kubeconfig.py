"""Kubeconfig files, read and merged by kubectl's rules. No error quotes a secret."""

from collections.abc import Sequence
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
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from extender.kube.errors import CredentialsError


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


class _Context(Section):
    cluster: str = ""
    user: str = ""


class _NamedCluster(_Named):
    cluster: Cluster


class _NamedUser(_Named):
    user: User = User.model_construct()


class _NamedContext(_Named):
    context: _Context


class _Kubeconfig(Section):
    """Entries stay unchecked until chosen, so that a broken one that is not in use does no harm."""

    current_context: str = ""
    clusters: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []
    contexts: list[dict[str, Any]] = []


_S = TypeVar("_S", bound=Section)


def read_kubeconfig(paths: Sequence[Path]) -> tuple[Cluster, User]:
    """The current context's cluster and user. The first file to define a thing wins."""
    files = {path: _read(path) for path in paths}
    where = f"kubeconfig {', '.join(map(str, paths))}"

    def find(model: type[_S], section: str, name: str) -> _S:
        for path, config in files.items():
            for entry in getattr(config, section):
                if str(entry.get("name")) == name:
                    return validate(model, entry, f"kubeconfig {path}", path.absolute().parent)
        raise CredentialsError(f"{where}: {section} has no entry named {name!r}")

    current = next(filter(None, (config.current_context for config in files.values())), None)
    if not current:
        raise CredentialsError(f"{where}: current-context is not set")
    context = find(_NamedContext, "contexts", current).context
    cluster = find(_NamedCluster, "clusters", context.cluster).cluster
    user = find(_NamedUser, "users", context.user).user if context.user else User.model_construct()
    if user.auth_provider or user.username or user.impersonate:
        raise CredentialsError(
            f"{where}: user {context.user!r} has auth-provider, username or as, which are not "
            "supported; use a token, a client certificate or an exec plugin"
        )
    return cluster, user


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
    try:
        document = YAML(typ="safe", pure=True).load(read_file(path))
    except (YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the text, which may be a secret.
        mark = error.problem_mark if isinstance(error, MarkedYAMLError) else None
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = "a key is repeated" if isinstance(error, DuplicateKeyError) else "not valid YAML"
        raise CredentialsError(f"kubeconfig {path}: {cause}{place}") from None
    return validate(_Kubeconfig, document or {}, f"kubeconfig {path}")

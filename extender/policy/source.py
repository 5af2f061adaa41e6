"""The files and options that a set of rules is built from, each time that it is built."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from extender.engine.policy import Policy
from extender.policy.file import load_policy
from extender.policy.plugins import load_plugins

DIGEST_LENGTH = 12
MAX_FILE_BYTES = 16 << 20

Contents = dict[Path, bytes | None]
"""By file. None for one that is missing, huge, or like a pipe cannot be read twice."""


@dataclass(frozen=True)
class PolicySource:
    policy_file: Path | None
    plugins: Sequence[Path]
    provider: str
    scheduler_name: str | None = None
    settings: Sequence[str] = ()

    def load(self, seen: Contents | None = None) -> Policy:
        """Raises InputError. Either way, `seen` gets each file that was read, as it was then."""
        contents = {} if seen is None else seen

        def read(file: Path) -> bytes:
            content = contents[file] = content_of(file)
            return file.read_bytes() if content is None else content

        if self.policy_file:
            contents[self.policy_file] = content_of(self.policy_file)
        registry = load_plugins(self.plugins, read)
        policy = load_policy(
            self.policy_file, registry, self.provider, self.scheduler_name, self.settings
        )
        return replace(policy, digest=self._digest(policy, contents))

    def load_for_reloading(self) -> "Loaded":
        seen: Contents = {}
        return Loaded(self, self.load(seen), seen)

    def _digest(self, policy: Policy, contents: Contents) -> str:
        """Without paths, so that it is the same on every machine."""
        files = dict.fromkeys(Path(rule.declaration.file) for rule in policy.user_rules)
        installed = [content_of(file) for file in files if file not in contents]
        options = version("kube-extender"), self.provider, self.scheduler_name, list(self.settings)
        whole = repr([options, *contents.values(), *installed])
        return sha256(whole.encode()).hexdigest()[:DIGEST_LENGTH]


class Loaded(NamedTuple):
    source: PolicySource
    policy: Policy
    files: Contents


def content_of(file: Path) -> bytes | None:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
            return file.read_bytes()
    return None

"""What can go wrong with the API server. Each error's text is one line, fit to show a user."""


class KubeError(Exception):
    def __init__(self, message: str) -> None:
        # Servers and plugins write parts of the message: keep their control characters out.
        printable = "".join(char if char.isprintable() else " " for char in message)
        super().__init__(" ".join(printable.split()))


class CredentialsError(KubeError):
    """The kubeconfig, service account or credential plugin cannot be used."""


class ApiError(KubeError):
    """The server answered with an error status."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Unreachable(KubeError):
    """No answer came. If `sent`, the server may have acted on the request all the same."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent

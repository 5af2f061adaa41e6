"""Checks on what users' rules return. Each raises WrongAnswer."""

import re
import reprlib
from collections.abc import Mapping
from numbers import Real

from extender.model.meta import DNS_LABEL
from extender.model.pod import Pod
from extender.model.receipt import with_receipt
from extender.rules.contract import MAX_SCORE
from extender.rules.user.faults import MAX_TEXT, WrongAnswer

# The API server's own limits. It would refuse the Binding on every attempt.
MAX_ANNOTATION_BYTES = 256 << 10
_ANNOTATION_KEY = re.compile(
    rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?[a-z0-9]([-\w.]{{0,61}}[a-z0-9])?",
    re.ASCII | re.IGNORECASE,
)


def checked_reason(answer: object) -> str:
    if not (isinstance(answer, str) and answer.strip()):
        raise _wrong(answer, "a reason as text, or None if the pod fits")
    if len(answer) > MAX_TEXT or not answer.isprintable():
        raise _wrong(answer, f"one line of at most {MAX_TEXT} characters")
    return "".join(answer)  # Plain text, even from a subclass such as an enum.


def checked_score(answer: object) -> int:
    if type(answer) is float and 0 <= answer <= MAX_SCORE:  # Asking about Real is slow.
        return round(answer)
    is_number = isinstance(answer, float | int | Real) and not isinstance(answer, bool)
    if not (is_number and 0 <= answer <= MAX_SCORE):  # type: ignore[operator]
        raise _wrong(answer, f"a number from 0 to {MAX_SCORE}")
    return round(float(answer))  # type: ignore[arg-type]


def checked_annotations(answer: object, pod: Pod) -> dict[str, str]:
    if answer is None:
        return {}
    if not isinstance(answer, Mapping):
        raise _wrong(answer, "annotations as a dict")
    for key, value in answer.items():
        if not (isinstance(key, str) and _ANNOTATION_KEY.fullmatch(key)):
            raise _wrong(key, "an annotation key such as example.com/seat")
        if not isinstance(value, str):
            raise _wrong(value, f"text as the value of the annotation {key}")
    written = {**pod.annotations, **with_receipt(pod.uid, answer)}
    size = sum(len(f"{key}{value}".encode()) for key, value in written.items())
    if answer and size > MAX_ANNOTATION_BYTES:
        raise WrongAnswer(f"the pod's annotations would pass {MAX_ANNOTATION_BYTES >> 10} KiB")
    return dict(answer)


def _wrong(answer: object, expected: str) -> WrongAnswer:
    return WrongAnswer(f"returned {reprlib.repr(answer)}; expected {expected}")

"""Tries something out in a copy of this process."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

T = TypeVar("T")


def trial(work: Callable[[], T]) -> T:
    """Return or raise what `work` does, and keep none of its changes.

    A fork is the only copy that includes what users' rules have learnt from placements.
    """
    processes = multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)
    child = processes.Process(target=_report, args=(work, sender), daemon=True)
    with receiver:
        with sender:
            child.start()
        result, error = receiver.recv()
    child.join()
    if error:
        raise error
    return cast(T, result)


def _report(work: Callable[[], object], sender: Connection) -> None:
    try:
        sender.send((work(), None))
    except Exception as error:
        sender.send((None, error))

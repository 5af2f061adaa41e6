import asyncio
import queue
import sys

import pytest
from structlog.testing import capture_logs

from extender import outside_data
from extender.documents.errors import InputError
from extender.feed.feed import Feed
from extender.feed.outside_data import Refresher
from extender.ledger.ledger import Ledger


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def test_a_blocking_source_holds_up_readiness_alone_and_a_failure_keeps_its_last_value():
    steps, ledger = queue.SimpleQueue(), Ledger()

    @outside_data(every=0.1)
    def prices():
        return steps.get(timeout=60)()

    async def scenario(logs):
        feed = Feed(refresher=Refresher([prices], ledger, None))
        feeding = asyncio.create_task(feed.run())
        await asyncio.sleep(0.01)
        assert feed.unready_reason() == "the extender is waiting for the first value of prices"
        steps.put(lambda: 1)
        await until(lambda: not feed.unready_reason())
        for step in (sys.exit, lambda: 1 / 0):
            steps.put(step)
        await until(lambda: len(logs) == 2)
        assert (prices.value, ledger.version, feed.unready_reason()) == (1, 1, None)
        steps.put(lambda: 2)
        await until(lambda: prices.value == 2)
        assert ledger.version == 2
        feeding.cancel()

    with capture_logs() as logs:
        asyncio.run(scenario(logs))
    assert [(entry["error"], bool(entry["exc_info"])) for entry in logs] == [
        ("SystemExit", True),
        ("ZeroDivisionError: division by zero", False),
    ]


@pytest.mark.parametrize("from_before_a_reload", [False, True])
def test_data_past_its_max_age_fails_only_the_rules_that_read_it(from_before_a_reload):
    values, ledger = iter([] if from_before_a_reload else [1]), Ledger()
    prices = outside_data(every=0.1, max_age=0.2)(lambda: next(values))
    if from_before_a_reload:
        prices.set(1)

    async def scenario():
        refreshing = asyncio.create_task((refresher := Refresher([prices], ledger, None)).run())
        await until(lambda: prices.version == 2)
        refreshing.cancel()
        return refresher.unready_reason()

    assert asyncio.run(scenario()) is None
    with pytest.raises(LookupError, match="is older than its max_age"):
        _ = prices.value


@pytest.mark.parametrize(
    ("path", "problem"), [("/apis", "a snapshot has no API server"), ("apis", "expected a path")]
)
def test_a_single_refresh_fails_only_without_an_initial_value(path, problem):
    def load(api):
        return api.get(path)

    lenient, strict = outside_data(every=1, initial=0)(load), outside_data(every=1)(load)
    asyncio.run(Refresher([lenient], Ledger(), None).run_once())
    assert lenient.value == 0
    with pytest.raises(InputError, match=f"cannot fetch load: .*{problem}"):
        asyncio.run(Refresher([strict], Ledger(), None).run_once())
    with pytest.raises(LookupError, match="load has no value yet"):
        _ = strict.value

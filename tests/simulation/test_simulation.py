"""A quick set of seeds, and proof that they would notice if a safeguard were taken out."""

from math import inf

import pytest

from extender.actions.announcer import Announcer
from extender.actions.binder import Binder
from extender.ledger import ledger, reservations
from extender.ledger.nominations import Nominations
from extender.webhook.placer import Placer
from extender.webhook.preemptor import Preemptor
from extender.webhook.upkeep import Upkeep
from extender.webhook.waiters import Waiters
from tests import virtual_time
from tests.simulation.story import play

SEEDS_A_TEST = 25
SEEDS_TO_FIND_A_FAULT = 600


@pytest.mark.parametrize("first", range(0, 200, SEEDS_A_TEST))
def test_no_promise_is_broken(first):
    for seed in range(first, first + SEEDS_A_TEST):
        try:
            virtual_time.run(play(seed))
        except AssertionError as error:
            error.add_note(f"python -m tests.simulation --replay {seed}")
            raise


def do_nothing(*_):
    return None


async def trust_the_cache(self):
    return True


async def release_at_any_error(self, reservation, error):
    self._ledger.release(reservation.pod.uid)


def wait_as_long_as_the_scheduler(reservation, *_):
    reservation.deadline = reservation.since + reservations.LONGEST_PROVISIONING


def believe_any_annotation(self, nominee):
    return [nominee]


def never_expire(self, now):
    for nomination in self:
        nomination.deadline = inf


# What is replaced, and the words with which the simulation then fails.
TAKEN_OUT = {
    "waiting for the watches before evicting": (
        [(Preemptor, "_catch_up", trust_the_cache)],
        "needless eviction",
    ),
    "sparing victims while a new node has room": (
        [(ledger.Ledger, "new_nodes", property(lambda _: {}, do_nothing))],
        "needless eviction",
    ),
    "reviewing nominations": ([(Upkeep, "review", do_nothing)], "can never go|stranded"),
    "doubting annotations": (
        [(Nominations, "_named_victims", believe_any_annotation), (Upkeep, "review", do_nothing)],
        "where forged",
    ),
    "following provisioning": (
        [(ledger, "follow_provisioning", wait_as_long_as_the_scheduler)],
        "whose attempt is over|is reserved",
    ),
    "taking over refused pods": ([(Waiters, "inherit", do_nothing)], "stranded"),
    "holding room for a bind in doubt": ([(Binder, "_recover", release_at_any_error)], "overbooks"),
    "completing gangs first": ([(Placer, "complete_split_gangs", do_nothing)], "is split"),
    "repairing conditions": ([(Announcer, "repair_conditions", do_nothing)], "marked as not"),
}


@pytest.mark.parametrize("safeguard", TAKEN_OUT)
def test_the_simulation_notices_a_missing_safeguard(safeguard, monkeypatch):
    replacements, complaint = TAKEN_OUT[safeguard]
    for owner, name, replacement in replacements:
        monkeypatch.setattr(owner, name, replacement, raising=False)
    for seed in range(SEEDS_TO_FIND_A_FAULT):
        try:
            virtual_time.run(play(seed))
        except AssertionError as error:
            import re

            if re.search(complaint, str(error)):
                print("FOUND", safeguard, seed, file=__import__("sys").__stderr__)
                return
    pytest.fail("no seed found it")

"""A quick set of seeds, and proof that they would notice if a safeguard were taken out."""

import re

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
SEEDS_TO_FIND_A_FAULT = 500


@pytest.mark.parametrize("first", range(0, 100, SEEDS_A_TEST))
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


def take_out(complaint, first_seed, *replacements):
    """The search for a seed that fails in those words starts at one that is known to."""
    return complaint, first_seed, replacements


SAFEGUARDS = {
    "waiting for the watches before evicting": take_out(
        "needless eviction", 41, (Preemptor, "_catch_up", trust_the_cache)
    ),
    "reviewing nominations": take_out("can never go|stranded", 22, (Upkeep, "review", do_nothing)),
    "doubting annotations": take_out(
        "where forged",
        6,
        (Nominations, "_named_victims", believe_any_annotation),
        (Upkeep, "review", do_nothing),
    ),
    "following provisioning": take_out(
        "whose attempt is over|is reserved",
        217,
        (ledger, "follow_provisioning", wait_as_long_as_the_scheduler),
    ),
    "taking over refused pods": take_out("stranded", 14, (Waiters, "inherit", do_nothing)),
    "holding room for a bind in doubt": take_out(
        "overbooks", 139, (Binder, "_recover", release_at_any_error)
    ),
    "completing gangs first": take_out(
        "is split", 61, (Placer, "complete_split_gangs", do_nothing)
    ),
    "repairing conditions": take_out(
        "marked as not scheduled", 15, (Announcer, "repair_conditions", do_nothing)
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_notices_a_missing_safeguard(safeguard, monkeypatch):
    complaint, first_seed, replacements = SAFEGUARDS[safeguard]
    for replacement in replacements:
        monkeypatch.setattr(*replacement)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(first_seed, first_seed + SEEDS_TO_FIND_A_FAULT):
            try:
                virtual_time.run(play(seed))
            except AssertionError as error:
                if re.search(complaint, str(error)):
                    raise

"""python -m tests.simulation --seeds 10000, or --replay SEED to print one seed's story."""

import argparse
import logging
import sys
from collections import Counter

import structlog

from tests import virtual_time
from tests.simulation.story import play


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        print(virtual_time.run(play(options.replay, print)))
        return 0
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    seen, failures = Counter(), 0
    for seed in range(options.first, options.first + options.seeds):
        try:
            seen += virtual_time.run(play(seed))
        except AssertionError as error:
            failures += 1
            print(f"seed {seed}: {error}", flush=True)
    print(f"{failures} of {options.seeds} seeds failed. The others had {dict(seen)}")
    return bool(failures)


sys.exit(main())

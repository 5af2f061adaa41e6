"""How much of a gap on one card is likely to stay empty, once later pods have had their turn."""

from collections.abc import Mapping

# A gap is expected to get the best fit among this many pods, as each pod picks its gap.
PODS_TO_CHOOSE_FROM = 64
MAX_STEPS = 1024  # Cards that count in MiB are measured in coarser steps.


class Gaps:
    def __init__(self, card_size: int, shares: Mapping[int, float]) -> None:
        """`shares` holds the amounts that pods ask of one card, and the share of pods for each."""
        self._step = step = 1 << ((card_size - 1) // MAX_STEPS).bit_length()
        offers = [
            (-(-amount // step), 1 - (1 - share) ** PODS_TO_CHOOSE_FROM)
            for amount, share in shares.items()
        ]
        self._empty: list[float] = []
        for gap in range(card_size // step + 1):
            fits = [(self._empty[gap - size], chance) for size, chance in offers if size <= gap]
            expected, still_open = 0.0, 1.0
            for empty, chance in sorted(fits):
                expected += still_open * chance * empty
                still_open *= 1 - chance
            self._empty.append(expected + still_open * gap * step / card_size)

    def left_empty(self, gap: int) -> float:
        """In cards."""
        return self._empty[gap // self._step]

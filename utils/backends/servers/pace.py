"""Decide how many requests a server gets at once."""

import time
from dataclasses import dataclass
from itertools import pairwise

_LEVELS = (1, 4, 16, 32)  # the numbers of requests in flight that are tried
_WORTHWHILE_GAIN = 1.2  # A higher level must give this many times the replies a second.
_SHORTEST_ROUND = 2  # replies
_FIRST_RECHECK = 8  # rounds
# What is left of the limit after an overload. A server that asks for a pause has a quota, and the
# pause does most of the work.
_CUT_WITH_PAUSE = 0.9
_CUT_WITHOUT_PAUSE = 0.7


@dataclass
class _Throughput:
    """The replies that came at one level, and how long they took."""

    replies: int = 0
    seconds: float = 0.0

    @property
    def rate(self) -> float | None:
        return self.replies / self.seconds if self.seconds else None


class Pace:
    """The number of requests in flight: the user's, or else the lowest that is about the fastest.

    It times rounds of replies at one level after another, and climbs while that pays. An overload
    sets a ceiling below the present limit, which then rises again as replies come.
    """

    def __init__(self, given: int | None) -> None:
        self._given = given
        self._level = _LEVELS[0]
        self._ceiling = float(_LEVELS[-1])
        self._throughputs = {level: _Throughput() for level in _LEVELS}
        self._rounds = 0
        self._round_replies = 0
        self._round_start: float | None = None
        # An epoch is a time with one limit. A request that was sent in an earlier epoch tells
        # nothing of the present limit.
        self._epoch = 0

    @property
    def limit(self) -> int:
        return self._given or min(self._level, int(self._ceiling))

    def start_epoch(self) -> None:
        self._epoch += 1
        self._round_replies = 0
        self._round_start = None

    def note_start(self) -> int:
        """Note that a request is being sent, and return the epoch to report its end with."""
        if self._round_start is None:
            self._round_start = time.monotonic()
        return self._epoch

    def note_overload(self, epoch: int, has_paused: bool) -> None:
        """Lower the limit, but only once for all requests that were in flight together."""
        if epoch != self._epoch:
            return
        cut = _CUT_WITH_PAUSE if has_paused else _CUT_WITHOUT_PAUSE
        self._ceiling = max(1.0, cut * self.limit)
        self.start_epoch()

    def note_reply(self, epoch: int) -> None:
        if self._ceiling < self._level:
            # After as many replies as are in flight, there is room for one request more.
            self._ceiling += 1 / self._ceiling
            self._round_start = None  # A round under a ceiling says nothing of its level.
        elif epoch == self._epoch and self._round_start is not None:
            self._round_replies += 1
            if self._round_replies >= max(_SHORTEST_ROUND, self._level):
                self._end_round(time.monotonic() - self._round_start)

    def _end_round(self, seconds: float) -> None:
        throughput = self._throughputs[self._level]
        throughput.replies += self._round_replies
        throughput.seconds += seconds
        self._rounds += 1
        self._round_replies = 0
        self._round_start = time.monotonic()

        place = self._best_place() + self._recheck_step()
        level = _LEVELS[max(0, min(place, len(_LEVELS) - 1))]
        if level != self._level:
            self._level = level
            self.start_epoch()

    def _best_place(self) -> int:
        """The place in `_LEVELS` of the lowest level that is untried, or not beaten by the next."""
        rates = [throughput.rate for throughput in self._throughputs.values()]
        for place, (rate, next_rate) in enumerate(pairwise(rates)):
            if rate is None:
                return place
            if next_rate is not None and next_rate < _WORTHWHILE_GAIN * rate:
                return place
        return len(rates) - 1

    def _recheck_step(self) -> int:
        """1 or -1 if the next round is to time a neighbour of the best level again, and else 0.

        A first timing may mislead. So the level above is tried after round 8, the one below after
        round 16, the one above after round 32, and so on.
        """
        is_power_of_two = self._rounds.bit_count() == 1
        if self._rounds < _FIRST_RECHECK or not is_power_of_two:
            return 0
        doublings = (self._rounds // _FIRST_RECHECK).bit_length() - 1
        return 1 if doublings % 2 == 0 else -1

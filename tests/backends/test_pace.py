"""How many requests a server gets at once, and in which order."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from seekqa.backends.jobs import Job
from seekqa.backends.servers import pace, patience
from seekqa.backends.servers.failures import Failure
from seekqa.backends.servers.pace import Pace
from seekqa.backends.servers.patience import Patience
from seekqa.backends.servers.queue import JobQueue
from seekqa.backends.servers.sending import Sender
from seekqa.records.reply import Reply
from seekqa.records.request import Request


@pytest.fixture
def clock(monkeypatch):
    time = SimpleNamespace(now=1.0)
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: time.now))
    return time


def limits(paced, clock, slots, waves):
    """The limit in each wave of requests, on a server that answers `slots` of them a second."""
    seen = []
    for _ in range(waves):
        seen.append(paced.limit)
        epochs = [paced.note_start() for _ in range(paced.limit)]
        clock.now += max(1, len(epochs) / slots)
        for epoch in epochs:
            paced.note_reply(epoch)
    return seen


@pytest.mark.parametrize(("slots", "settled"), [(1, 1), (4, 4), (16, 16), (100, 32)])
def test_it_settles_at_the_lowest_level_that_fills_the_server(clock, slots, settled):
    seen = limits(Pace(None), clock, slots, waves=60)[10:]
    assert seen.count(settled) >= len(seen) - 6


def test_a_misleading_first_timing_is_made_up_for(clock):
    paced = Pace(None)
    limits(paced, clock, slots=1, waves=4)
    assert paced.limit == 1
    assert limits(paced, clock, slots=16, waves=40)[-1] == 16


@pytest.mark.parametrize(("has_paused", "lowered"), [(False, 22), (True, 28)])
def test_an_overload_lowers_the_limit_once_and_replies_raise_it_again(clock, has_paused, lowered):
    paced = Pace(None)
    limits(paced, clock, slots=100, waves=6)
    for epoch in [paced.note_start() for _ in range(paced.limit)]:
        paced.note_overload(epoch, has_paused)
    recovering = limits(paced, clock, slots=100, waves=12)
    assert recovering[0] == lowered and recovering[2] < 32 == max(recovering)


def test_a_given_number_is_kept(clock):
    paced = Pace(8)
    paced.note_overload(paced.note_start(), has_paused=False)
    assert set(limits(paced, clock, slots=1, waves=10)) == {8}


def test_the_sender_slows_down_for_a_server_that_is_overloaded(clock, monkeypatch):
    monkeypatch.setattr(patience, "_LONGEST_PAUSE", 0)
    flying, counts = [], SimpleNamespace(answered=0, refused=0)

    async def send(batch):
        if len(flying) >= 6:
            counts.refused += 1
            raise Failure(429, "Too many at once.")
        flying.append(1)
        for _ in range(5):
            await asyncio.sleep(0)
        clock.now += 1 / len(flying)
        flying.pop()
        counts.answered += 1
        return [Reply("x")]

    @asynccontextmanager
    async def connect():
        yield send

    jobs = [Job(Request("?", {}, cluster=str(number))) for number in range(600)]
    receiver = SimpleNamespace(accept=lambda job, reply: [])
    Sender(Request("Hello", {}), Patience(), 1, None).ask(connect, jobs, receiver)
    assert counts.answered == 600 and 0 < counts.refused < 600


@pytest.mark.parametrize(
    ("failure", "is_known", "attempts"),
    [
        (Failure(502, "Bad gateway"), True, 7),
        (Failure(None, "refused"), True, 7),
        (Failure(None, "refused"), False, 3),
        (Failure(None, "timed out"), True, 3),
        (Failure(401, "Bad key"), True, 1),
        (Failure(429, "insufficient_quota"), True, 1),
    ],
)
def test_how_many_attempts_a_failure_gets(failure, is_known, attempts):
    is_spent = [Patience().is_spent(failure, made, 0, is_known) for made in range(1, 9)]
    assert is_spent.index(True) + 1 == attempts


def test_a_rate_limit_is_waited_out_until_the_server_has_been_silent_for_long():
    limited = Failure(429, "Slow down")
    assert not Patience().is_spent(limited, attempts=50, silence=69, is_known=True)
    assert Patience().is_spent(limited, attempts=3, silence=71, is_known=True)


def test_one_question_on_a_text_goes_ahead_and_its_others_before_the_next_text():
    queue = JobQueue(Job(Request(name, {}, cluster=name[0])) for name in ["a1", "a2", "b1", "c1"])
    first, second = queue.next_batch(1), queue.next_batch(1)
    queue.release(first.held_back)
    order = [*first.jobs, *second.jobs, *queue.next_batch(2).jobs]
    assert [job.request.prompt for job in order] == ["a1", "b1", "a2", "c1"] and not queue

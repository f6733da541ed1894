"""Time a task against lm-eval's own sender, on stand-in servers or on a real one."""

import argparse
import asyncio
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import requests
from aiohttp import web
from lm_eval import simple_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
from lm_eval.models.api_models import JsonChatStr
from lm_eval.tasks import TaskManager

from seekqa import tasks_path

BACKEND, TASK = "local-chat-completions", "quac_all_turns"


class StandIn(NamedTuple):
    questions: int
    seconds: float = 0.0  # for a reply
    slots: int = 999
    quota: int = 0  # requests in a second
    refills: bool = False  # whether the quota comes back by degrees, or each second at once
    given: int | None = None  # num_concurrent


STAND_INS = {
    "16 slots": StandIn(300, 0.5, slots=16),
    "quota, each second": StandIn(1200, 0.2, quota=20),
    "quota, by degrees": StandIn(1200, 0.2, quota=20, refills=True),
    "instant": StandIn(2800, given=16),
}


def serve(listener: socket.socket, kind: StandIn) -> None:
    slots, times = asyncio.Semaphore(kind.slots), list[float]()
    allowance, counted_at = float(kind.quota), time.monotonic()

    async def answer(request: web.Request) -> web.Response:
        nonlocal allowance, counted_at
        words = len(await request.read()) // 5
        times.append(now := time.monotonic())
        passed = now - counted_at if kind.refills else int(now) - int(counted_at)
        allowance, counted_at = min(kind.quota, allowance + passed * kind.quota), now
        if kind.quota and allowance < 1:
            return web.json_response({}, status=429, headers={"Retry-After": "1"})
        allowance -= 1
        async with slots:
            await asyncio.sleep(kind.seconds)
        times.append(time.monotonic())
        choice = {"index": 0, "message": {"content": "granite"}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": {"prompt_tokens": words}})

    async def busy_time(_: web.Request) -> web.Response:
        seconds = times[-1] - times[0]
        times.clear()
        return web.json_response(seconds)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", answer), web.get("/seconds", busy_time)])
    web.run_app(app, sock=listener, print=None)


@contextmanager
def serving(kind: StandIn) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, kind), daemon=True)
        server.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.kill()


def ours(data: str, args: dict[str, Any], questions: int) -> list[Instance]:
    """Returns the requests that were sent."""
    manager = TaskManager(None, tasks_path(), include_defaults=False, metadata={"data": data})
    results = simple_evaluate(
        BACKEND, args, [TASK], limit=questions, task_manager=manager, apply_chat_template=True
    )
    assert not any(row["doc"]["seekqa_reply"]["error"] for row in results["samples"][TASK])
    arguments = (row["arguments"][0] for row in results["samples"][TASK])
    return [Instance("generate_until", {}, (JsonChatStr(*text), own), 0) for text, own in arguments]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=STAND_INS, default=list(STAND_INS))
    parser.add_argument("--urls", nargs=2, help="two fresh copies of a real server, one for each")
    parser.add_argument("--questions", type=int, default=60, help="for the real server")
    given = parser.parse_args()
    if given.urls:
        args, start = [{"model": "/served", "base_url": url} for url in given.urls], time.time()
        sent = ours(given.data, args[0], given.questions)
        middle = time.time()
        get_model(BACKEND)(**args[1]).generate_until(sent)
        print(f"real: seekqa {middle - start:.1f} s, lm-eval {time.time() - middle:.1f} s")
    for name in [] if given.urls else given.only:
        with serving(kind := STAND_INS[name]) as url:
            own = {"model": "/served", "base_url": f"{url}/v1/chat/completions"}
            own |= {"num_concurrent": kind.given} if kind.given else {}  # type: ignore[dict-item]
            sent = ours(given.data, own, kind.questions)
            rates = [len(sent) / requests.get(f"{url}/seconds").json()]
            sent = sent if kind.given else sent[:10]  # one at a time, its rate is steady
            get_model(BACKEND)(**own).generate_until(sent)
            rates.append(len(sent) / requests.get(f"{url}/seconds").json())
        print(f"{name}: seekqa {rates[0]:.1f} and lm-eval {rates[1]:.1f} questions a second")


if __name__ == "__main__":
    main()

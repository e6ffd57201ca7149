"""Doing work in several threads, in order and in flat memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Apply `function` to the items in order, never more than a few ahead of the caller."""
    pool = ThreadPoolExecutor(threads)
    consumer = threading.current_thread()
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The garbage collector may close an abandoned generator on one of the pool's own threads,
        # which cannot join itself.
        pool.shutdown(wait=threading.current_thread() is consumer, cancel_futures=True)

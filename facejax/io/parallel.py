"""Reading many photographs on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from facejax.errors import PhotoError


def map_photos[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R | PhotoError]:
    """Results in order, computed a little ahead in threads. A bad photograph yields its error and stops nothing."""

    failures: list[Exception] = []

    def attempt(item: T) -> R | PhotoError:
        if failures:  # Such as a download that timed out: do not wait for it once for each photograph.
            raise failures[0]
        try:
            return function(item)
        except PhotoError as error:
            return PhotoError(str(error))  # Without the traceback, which would keep the pixels alive.
        except Exception as error:
            failures.append(error)
            raise

    workers = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R | PhotoError]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(attempt, item))
            if len(pending) > 16 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

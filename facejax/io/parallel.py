"""Working through many photographs on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from facejax.errors import PhotoError


def map_photos[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R | PhotoError]:
    """`map_in_threads`, in which a bad photograph yields its error and stops nothing."""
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

    return map_in_threads(attempt, items)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order, computed a little ahead with a thread for each core."""
    workers = min(8, os.process_cpu_count() or 1)
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 16 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

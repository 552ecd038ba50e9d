"""Ctrl-C and SIGTERM, which wait until the work is saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], None]


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """For entry points: SIGTERM, as Slurm and Docker send it, raises `KeyboardInterrupt` like Ctrl-C."""
    with _handling(signal.SIGTERM, _terminate):
        yield


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C or SIGTERM sets, so that a loop can save its work first.

    A second Ctrl-C stops at once. Outside `sigterm_as_interrupt`, SIGTERM still ends the process, when the block
    ends. A signal for which the program has a handler of its own is left to that.
    """
    requested = threading.Event()
    terminated = threading.Event()

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        requested.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        requested.set()
        terminated.set()

    ends_process = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    try:
        with _handling(signal.SIGINT, on_ctrl_c), _handling(signal.SIGTERM, on_sigterm):
            yield requested
    finally:
        if terminated.is_set() and ends_process:
            signal.raise_signal(signal.SIGTERM)


def _terminate(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Schedulers often send it twice, which must not stop the tidying.
    raise KeyboardInterrupt


@contextmanager
def _handling(number: int, handler: Handler) -> Iterator[None]:
    previous = signal.getsignal(number)
    unclaimed = previous in (signal.SIG_DFL, signal.default_int_handler, _terminate)
    with ExitStack() as stack:
        if unclaimed and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)
            stack.callback(signal.signal, number, previous)
        yield

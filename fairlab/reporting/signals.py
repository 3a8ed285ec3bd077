"""Keep a termination signal from interrupting a write and leaving staging files.

A signal that the application handles or ignores is left as it is. Outside the main thread, where
Python cannot set a handler, these functions have no effect.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

_TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def defer_termination() -> Iterator[None]:
    """Deliver SIGTERM and SIGHUP after the block instead of inside it."""
    received: list[int] = []
    try:
        with _install_handler(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def call_on_termination(clean_up: Callable[[], object]) -> AbstractContextManager[None]:
    """Call `clean_up` before SIGTERM or SIGHUP ends the process inside the block."""

    def terminate_process(signal_number: int) -> None:
        clean_up()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    return _install_handler(terminate_process)


@dataclass(frozen=True)
class _SignalHandler:
    """A handler of this module, which a nested block may replace."""

    callback: Callable[[int], None]

    def __call__(self, signal_number: int, _frame: object) -> None:
        self.callback(signal_number)


@contextmanager
def _install_handler(callback: Callable[[int], None]) -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    replaced = {
        number: handler
        for number in _TERMINATION_SIGNALS
        if is_main_thread
        and (
            (handler := signal.getsignal(number)) == signal.SIG_DFL
            or isinstance(handler, _SignalHandler)
        )
    }
    try:
        for number in replaced:
            signal.signal(number, _SignalHandler(callback))
        yield
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)

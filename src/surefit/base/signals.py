"""Being told to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `KeyboardInterrupt`, unless the program has its own plans for them, as under nohup."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [number for name in ("SIGTERM", "SIGHUP") if is_main and (number := getattr(signal, name, None))]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)

"""Ending a long command in good order."""

import os
import signal

from lungops.home import Home


def stop_on_signals(home: Home) -> None:
    """Let `lungops down`, a service manager or a closed terminal end this command as Ctrl-C does."""
    from lungops.processes import record

    record(home, os.getpid(), "command")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

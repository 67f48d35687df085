"""systemd's notification socket. Without one, notifying does nothing."""

import contextlib
import os
import socket


def notify(*assignments: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        target = "\0" + address[1:] if address.startswith("@") else address
        connection.sendto("\n".join(assignments).encode(errors="replace"), socket.MSG_DONTWAIT, target)


def tick_period() -> float:
    """A quarter of a second, or less if the watchdog needs feeding more often."""
    return min(0.25, int(os.environ.get("WATCHDOG_USEC") or 10**9) / 3e6)

"""Addresses to listen on."""

import ipaddress

from memoryd_server.errors import SetupError


def is_socket(address: str) -> bool:
    return address.startswith(("unix:", "unix-abstract:"))


def split(flag: str, address: str) -> tuple[str, int]:
    """gRPC would take a missing port for 443, and a number that is too large for another."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise SetupError(f"{flag} must be HOST:PORT, not {address!r}")
    return host, int(port)


def is_local(address: str) -> bool:
    """Whether only this machine can reach it. Any other name could resolve to anything."""
    if is_socket(address):
        return True
    host = split("--listen", address)[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

"""Say that a port is taken before a server fails on it."""

import socket

from fairsid.errors import InputError


def require_free_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Try --port.") from None

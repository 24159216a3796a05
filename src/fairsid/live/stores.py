"""The store at an address."""

from fairsid.live.sqlite import SqliteStore
from fairsid.live.store import EventStore


def open_store(address: str) -> EventStore:
    """address: a folder, or redis://HOST:PORT/DB."""
    if "://" not in address:
        return SqliteStore(address)
    from fairsid.live.redis import RedisStore

    return RedisStore(address)

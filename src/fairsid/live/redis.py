"""The store that replicas share: a stream in Redis or Valkey."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fairsid.data.posted import Posted
from fairsid.errors import TransientError
from fairsid.live.erased import Erased
from fairsid.live.store import PAGE, PER_MILLISECOND, EventStore

PASSWORD_VARIABLE = "FAIRSID_EVENTS_PASSWORD"
TIMEOUT_SECONDS = 1
# The stream; a digest of each event, by its arrival; and the erased users' hashes, with their key.
STREAM, SEEN, ERASED = (f"fairsid:{name}" for name in ("events", "seen", "erased"))
_APPEND = """
if redis.call('HLEN', KEYS[3]) ~= tonumber(ARGV[1]) then return 0 end
for n = 2, #ARGV, 2 do
    if not redis.call('ZSCORE', KEYS[2], ARGV[n]) then
        local id = redis.call('XADD', KEYS[1], '*', 'event', ARGV[n + 1])
        redis.call('ZADD', KEYS[2], string.match(id, '%d+'), ARGV[n])
    end
end
return 1"""


class RedisStore(EventStore):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._client: Any = redis.Redis.from_url(
            address,
            password=os.environ.get(PASSWORD_VARIABLE),
            decode_responses=True,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # Once more on a connection that has gone stale, but never after a wait.
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        )
        self._script = self._client.register_script(_APPEND)

    def _append(self, events: Sequence[Posted], erasures: int) -> bool:
        values = [text for event in events for text in (_digest(event), json.dumps(event[1:]))]
        with self._reaching():
            return bool(self._script([STREAM, SEEN, ERASED], [erasures, *values]))

    def _read(self, after: int) -> tuple[list[Posted], int]:
        with self._reaching():
            asked = self._client.pipeline(False).xrange(STREAM, _id(after + 1), count=PAGE)
            page, erasures = asked.hlen(ERASED).execute()
        return [Posted(_position(id_), *json.loads(its["event"])) for id_, its in page], erasures

    def _load_erased(self) -> Erased:
        with self._reaching():
            keys = self._client.hgetall(ERASED)
        return Erased(next(iter(keys.values()), ""), frozenset(keys))

    def _add_erased(self, users: Erased) -> None:
        with self._reaching():
            self._client.hset(ERASED, mapping=dict.fromkeys(users.hashes, users.key))

    def _delete(self, events: Sequence[Posted]) -> None:
        if events:
            with self._reaching():
                both = self._client.pipeline().xdel(STREAM, *(_id(its.position) for its in events))
                both.zrem(SEEN, *map(_digest, events)).execute()

    def _scrub(self) -> None:
        with self._reaching(), suppress(redis.ResponseError):  # A hosted server may forbid it.
            if self._client.info("persistence").get("aof_enabled"):
                self._client.bgrewriteaof()

    def _trim(self, before: int) -> None:
        with self._reaching():
            both = self._client.pipeline().xtrim(STREAM, minid=_id(before), approximate=False)
            both.zremrangebyscore(SEEN, 0, f"({before // PER_MILLISECOND}").execute()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            # An error of a pipeline or a script may quote the command, and so a user.
            reason = str(error).rpartition("caused error: ")[2]
            raise TransientError(f"The event store at {self.address} failed: {reason}") from None


def _digest(event: Posted) -> str:
    return sha256(json.dumps(event[1:5]).encode()).hexdigest()[:32]


def _id(position: int) -> str:
    return "{}-{}".format(*divmod(position, PER_MILLISECOND))


def _position(stream_id: str) -> int:
    milliseconds, count = map(int, stream_id.split("-"))
    return milliseconds * PER_MILLISECOND + count

"""The contract of an event store. `tests/system/test_live.py` runs it on Valkey too."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairsid.data.posted import Posted
from fairsid.errors import InputError
from fairsid.live.erased import Erased, hashed
from fairsid.live.store import PAGE
from fairsid.live.stores import open_store
from fairsid.live.tail import Tail


@pytest.fixture
def address(tmp_path):
    return str(tmp_path / "events")


def event(user_id, time=1, item_id="P1"):
    return Posted(0, user_id, item_id, time, "view", None, None)


def stored(address):
    return [its._replace(position=0) for page in open_store(address).read() for its in page]


def erased(*user_ids, key="key"):
    return Erased(key, frozenset(hashed(key, user_id) for user_id in user_ids))


def test_events_come_back_in_order_and_each_once(address):
    assert stored(address) == []
    odd = Posted(0, 'O\'Neil "é" 😀', "007", 2**42, "", 2.5, 19.99)
    events = [odd, *(event("u", time) for time in range(PAGE + 5, 0, -1))]
    open_store(address).append([odd, *events])
    open_store(address).append(events[:3])
    assert stored(address) == events


def test_a_reader_misses_nothing_that_several_writers_add(address):
    def write(name):
        store = open_store(address)
        for number in range(20):
            store.append([event(name, number)])

    tail = Tail(open_store(address))
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, name) for name in "abc"]
        while not all(writer.done() for writer in writers):
            tail.catch_up()
            time.sleep(0.002)
    tail.catch_up()
    assert [[its.time for its in tail.of_user(name)] for name in "abc"] == [list(range(20))] * 3


def test_an_erased_user_leaves_every_worker_and_does_not_return(address, tmp_path):
    worker, tail = open_store(address), Tail(open_store(address))
    worker.append([event("alice@example.org"), event("bob")])
    tail.catch_up()
    open_store(address).erase(erased("alice@example.org"))
    worker.append([event("alice@example.org", 2), event("bob", 2)])
    tail.catch_up()
    assert [its.user_id for its in tail.events] == ["bob", "bob"]
    assert not tail.of_user("alice@example.org")
    assert len(worker._read(0)[0]) == 2
    assert not any(b"alice" in file.read_bytes() for file in tmp_path.glob("events/*"))
    with pytest.raises(InputError, match="another workspace"):
        worker.erase(erased("bob", key="other"))


def test_events_expire_by_their_arrival(address):
    (store := open_store(address)).append([event("early", 5)])
    time.sleep(0.3)
    start = time.time()
    store.append([event("late", 1)])
    store.expire((time.time() - start + 0.15) / 86400)
    assert stored(address) == [event("late", 1)]

"""A real uvicorn on loopback, with BentoML's timeout around our middleware."""

import asyncio
import socket

import uvicorn
from bentoml._internal.server.http.traffic import TimeoutMiddleware
from prometheus_client import REGISTRY
from starlette.responses import PlainTextResponse

from fairsid.serving import connections
from fairsid.serving.monitoring import Timing

REQUEST = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n"


async def slow(scope, receive, send):
    await asyncio.sleep({"/recommend": 60, "/similar": 0.7}.get(scope["path"], 0))
    await PlainTextResponse("ok")(scope, receive, send)


def test_stalled_headers_are_hung_up_on_slow_work_is_not_and_a_timeout_is_counted(monkeypatch):
    monkeypatch.setattr(connections, "CHECK_SECONDS", 0.2)
    monkeypatch.setattr(connections, "MAX_HEAD_BYTES", 1000)
    app = TimeoutMiddleware(Timing(slow), 1.5)
    options = {"lifespan": "off", "log_config": None, "timeout_keep_alive": 0.2}
    server = uvicorn.Server(uvicorn.Config(app, http=connections.ImpatientProtocol, **options))

    async def until_closed(port, *pieces):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.05)
        answer = await asyncio.wait_for(reader.read(), 20)
        writer.close()
        return answer[9:12]

    async def run():
        with socket.create_server(("127.0.0.1", 0)) as listening:
            serving, port = (
                asyncio.create_task(server.serve([listening])),
                listening.getsockname()[1],
            )
            sent = (
                [],
                [b"POST /"],
                [REQUEST % b"/", b"PO"],
                [REQUEST % b"/similar"],
                [REQUEST % b"/recommend"],
                [b"POST / HTTP/1.1\r\nCookie: ", b"a" * 1000],
            )
            try:
                return await asyncio.gather(*(until_closed(port, *its) for its in sent))
            finally:
                server.should_exit = True
                await serving

    assert asyncio.run(run()) == [b"", b"", b"200", b"200", b"504", b"400"]
    labels = {"endpoint": "/recommend", "status": "504"}
    assert REGISTRY.get_sample_value("fairsid_request_seconds_count", labels) == 1

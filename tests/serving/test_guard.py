import asyncio

import httpx
import pytest
from starlette.responses import PlainTextResponse

from fairsid.serving.guard import MAX_BODY_BYTES, TOKEN_VARIABLE, Guard

# Called in this process, with no socket: the address is only a label on the request.
LOCAL, PUBLIC = "http://127.0.0.1:3000", "http://192.0.2.1:3000"


def status(url, **request):
    async def call():
        transport = httpx.ASGITransport(Guard(PlainTextResponse("ok")))
        async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
            return (await client.post(url, **request)).status_code

    return asyncio.run(call())


def test_with_no_token_only_this_machine_may_call(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert [status(f"{base}/recommend") for base in (LOCAL, PUBLIC)] == [200, 403]
    assert status(f"{LOCAL}/recommend", headers={"host": "shop.example"}) == 403
    assert status(f"{LOCAL}/recommend", headers={"X-Forwarded-For": "192.0.2.7"}) == 403
    assert status(f"{PUBLIC}/readyz") == 200
    assert status(f"{LOCAL}/recommend", content=b" " * (MAX_BODY_BYTES + 1)) == 413


@pytest.mark.parametrize("base", [LOCAL, PUBLIC])
def test_with_a_token_every_caller_needs_it(monkeypatch, base):
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    offers = [{}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer secret"}]
    assert [status(f"{base}/recommend", headers=offer) for offer in offers] == [401, 401, 200]

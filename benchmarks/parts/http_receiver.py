"""Takes POSTs on a free port, which it prints. A GET gives what it has had since the last one."""

import asyncio
import socket

from aiohttp import web

keys: set[str] = set()
bodies: list[bytes] = []
open_now = most_open = 0


async def take(request: web.Request) -> web.Response:
    global open_now, most_open
    body = await request.read()
    if seconds := request.query.get("delay"):
        open_now += 1
        most_open = max(most_open, open_now)
        await asyncio.sleep(float(seconds))
        open_now -= 1
    keys.add(request.headers["Idempotency-Key"])
    bodies.append(body if body.startswith(b"[") else b"[%b]" % body)
    return web.Response(status=204)


async def tell(request: web.Request) -> web.Response:
    global most_open
    text = b'{"keys": %d, "most_open": %d, "bodies": [%b]}' % (
        len(keys),
        most_open,
        b",".join(bodies),
    )
    keys.clear()
    bodies.clear()
    most_open = 0
    return web.Response(body=text)


app = web.Application()
app.add_routes([web.post("/", take), web.get("/", tell)])
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, backlog=1024, print=None, access_log=None)

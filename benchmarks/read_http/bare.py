"""The baseline: an aiohttp handler that parses the JSON, counts the events and answers."""

import sys

from aiohttp import web


async def take(request: web.Request) -> web.Response:
    events = await request.json()
    return web.json_response({"events": len(events) if isinstance(events, list) else 1})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/", take)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)

"""Run the server."""

import logging
import socket
from ipaddress import ip_address

import uvicorn

from densejudge.command import console
from densejudge.deploy.serving.app import build_app
from densejudge.errors import UserError
from densejudge.models.judge import Judge

log = logging.getLogger(__name__)


def serve(judge: Judge, host: str = "127.0.0.1", port: int = 8000, max_queue: int = 32) -> None:
    """Serve any judge, such as a subclass of your own, until the process is stopped."""
    with listen(host, port) as listener:
        serve_on(listener, judge, type(judge).__name__, max_queue)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"{host}:{port}: cannot listen there ({error}). Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer waits 40 ms
    if not ip_address(bound := listener.getsockname()[0]).is_loopback:
        log.warning(
            f"Warning: {bound} can be reached from other machines, and the server has no "
            "password or encryption. Use it on a network that you trust."
        )
    return listener


def serve_on(listener: socket.socket, judge: Judge, name: str, max_queue: int) -> None:
    app = build_app(judge, max_queue)
    host, port = listener.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    console.print(f"Serving {name} at http://{address}:{port}")
    # A connection stays open between a slow robot's frames.
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)
    uvicorn.Server(config).run(sockets=[listener])

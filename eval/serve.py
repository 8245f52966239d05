"""Serve a judge over HTTP. Requests from many clients are judged together.

Open it with densejudge.load_judge("http://127.0.0.1:8000"), or see /docs there for the routes.
"""

import logging
import socket
from collections.abc import Sequence
from ipaddress import ip_address

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.errors import UserError

log = logging.getLogger("densejudge")


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("checkpoint", help="A run's folder, a Hub id, a backbone or `general`.")
    parser.add_argument("--host", default="127.0.0.1", help="By default this machine alone.")
    parser.add_argument("--port", type=int, default=8000, help="8000. With 0, any that is free.")
    parser.add_argument(
        "--max_queue", type=int, default=32, help="Past this many waiting requests, it refuses."
    )
    add_threads_flag(parser)
    args = parser.parse_args(argv)
    if args.max_queue < 1:
        raise UserError("--max_queue must be 1 or more.")

    # Imported late, so that --help does not wait for torch.
    import uvicorn

    from densejudge.models.hardware import use_cpu_threads
    from densejudge.models.loading import load_checkpoint
    from densejudge.models.serving.app import build_app

    with _listen(args.host, args.port) as listener:  # first, since a model takes long to load
        host, port = listener.getsockname()[:2]
        if not ip_address(host).is_loopback:
            log.warning(
                f"Warning: {host} can be reached from other machines, and the server has no "
                "password or encryption. Use it on a network that you trust."
            )
        use_cpu_threads(args.threads)
        app = build_app(load_checkpoint(args.checkpoint), args.max_queue)
        address = f"[{host}]" if ":" in host else host
        console.print(f"Serving {args.checkpoint} at http://{address}:{port}")
        # A connection stays open between a slow robot's frames.
        config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)
        uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"{host}:{port}: cannot listen there ({error}). Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer waits 40 ms
    return listener


if __name__ == "__main__":
    run(main)

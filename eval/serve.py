"""Serve a judge over HTTP. Requests from many clients are judged together.

Open it with densejudge.load_judge("http://127.0.0.1:8000"), or see /docs there for the routes.
"""

from collections.abc import Sequence

from densejudge.command import add_threads_flag, new_parser, run
from densejudge.errors import UserError
from densejudge.eval.scoring.settings import ThresholdSettings
from densejudge.models.opening import is_url, load_judge


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("checkpoint", help="A run's folder, a Hub id, a backbone or `general`.")
    parser.add_argument("--host", default="127.0.0.1", help="By default this machine alone.")
    parser.add_argument("--port", type=int, default=8000, help="8000. With 0, any that is free.")
    parser.add_argument(
        "--max_queue", type=int, default=32, help="Past this many waiting requests, it refuses."
    )
    ThresholdSettings.add_flags(parser)
    add_threads_flag(parser)
    args = parser.parse_args(argv)
    threshold = ThresholdSettings.taken_from(vars(args)).success_threshold
    if args.max_queue < 1:
        raise UserError("--max_queue must be 1 or more.")
    if is_url(args.checkpoint):
        raise UserError(f"{args.checkpoint}: that judge is served already. Give its checkpoint.")

    # Imported late, so that --help does not wait for torch.
    from densejudge.deploy.serving.server import listen, serve_on
    from densejudge.models.hardware import use_cpu_threads

    with listen(args.host, args.port) as listener:  # first, since a model takes long to load
        use_cpu_threads(args.threads)
        judge = load_judge(args.checkpoint, success_threshold=threshold)
        serve_on(listener, judge, args.checkpoint, args.max_queue)


if __name__ == "__main__":
    run(main)

"""Route free instructions, in Chinese or English, to a registry of templates, or refuse them.

With --test, report how often the router is right on wordings that are not in its registry.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.routing.router import Route, Router, RouterSettings, registry_path
from densejudge.data_prep.routing.tables import (
    REFUSE,
    SAMPLE_TEST,
    Entry,
    read_entries,
    read_registry,
)
from densejudge.data_prep.tables.output import require_new_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.intervals import wilson_interval


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="Instructions, each in quotes.")
    parser.add_argument(
        "--registry", type=Path, help="A table of instruction,wording. By default the sample's."
    )
    parser.add_argument(
        "--test",
        type=Path,
        nargs="?",
        const=SAMPLE_TEST,
        metavar="FILE",
        help="A table of the same columns, to measure on. By default the sample's.",
    )
    parser.add_argument("--output", type=Path, help="A new CSV file for every route.")
    add_threads_flag(parser)
    RouterSettings.add_flags(parser)
    args = parser.parse_args(argv)
    settings = RouterSettings.taken_from(vars(args))
    if bool(args.texts) == bool(args.test):
        raise UserError("give either instructions to route, or --test.")
    if args.output:
        require_new_table(args.output)

    cases = _test_cases(args.test, read_registry(registry_path(args.registry))) if args.test else []
    texts = args.texts or [case.wording for case in cases]
    from densejudge.data_prep.language.loading import use_threads  # late, since it imports torch

    use_threads(args.threads)
    router = Router(args.registry, **settings.model_dump())
    routes = [router.route(text) for text in texts]
    if args.test:
        _print_accuracy(cases, routes)
    else:
        for text, route in zip(texts, routes, strict=True):
            console.print(f"{text} -> {_describe(route)}")
    if args.output:
        expected = [case.instruction or REFUSE for case in cases] or [""] * len(texts)
        write_table(args.output, list(map(_row, texts, expected, routes)))
        console.print(f"Wrote {len(routes)} routes to {args.output}.")


def _test_cases(path: Path, registry: Mapping[str, str | None]) -> list[Entry]:
    """The file's distinct wordings that are not templates, under the registry's spelling."""
    tasks = {alphanumeric(task): task for task in registry.values() if task is not None}
    templates, entries = set(map(alphanumeric, registry)), read_entries(path)
    cases: dict[str, Entry] = {}
    for entry in entries:
        if entry.instruction is not None:
            if alphanumeric(entry.instruction) not in tasks:
                raise UserError(
                    f"{entry.where}: the registry has no task {entry.instruction!r}. Correct it, "
                    f"give the right --registry, or write {REFUSE} if it should be refused."
                )
            entry = entry._replace(instruction=tasks[alphanumeric(entry.instruction)])
        first = cases.setdefault(alphanumeric(entry.wording), entry)
        if first.instruction != entry.instruction:
            raise UserError(
                f"{entry.where}: an earlier row gives {entry.wording!r} to "
                f"{first.instruction or REFUSE!r}. Remove one of the two."
            )
    unseen = [case for text, case in cases.items() if text not in templates]
    if not unseen:
        raise UserError(f"{path}: all its wordings are in the registry. Test on other wordings.")
    if len(unseen) < len(entries):
        console.print(
            f"Left out: {len(cases) - len(unseen)} wording(s) that are in the registry, and "
            f"{len(entries) - len(cases)} repeated."
        )
    return unseen


def _print_accuracy(cases: Sequence[Entry], routes: Sequence[Route]) -> None:
    results = list(zip(cases, routes, strict=True))
    groups = {
        "All": results,
        "To route": [(case, route) for case, route in results if case.instruction],
        "To refuse": [(case, route) for case, route in results if not case.instruction],
    }
    for case, route in results:
        if case.type:
            groups.setdefault(f"Type {case.type}", []).append((case, route))
    for name, group in groups.items():
        if group:
            right = sum(case.instruction == route.instruction for case, route in group)
            low, high = wilson_interval(right / len(group), len(group))
            console.print(
                f"{name}: {right} of {len(group)} right, {right / len(group):.1%} "
                f"(95% interval {low:.1%} to {high:.1%})"
            )
    errors = [(case, route) for case, route in results if case.instruction != route.instruction]
    refused = sum(route.instruction is None for _, route in errors)
    console.print(f"Errors: {len(errors) - refused} sent to a wrong task, {refused} refused.")
    for case, route in errors:
        console.print(
            f"  {case.wording} -> {_describe(route)}; expected: {case.instruction or REFUSE}"
        )


def _describe(route: Route) -> str:
    outcome = route.instruction or f"refused: {route.refusal}"
    return f"{outcome} ({route.similarity:.2f} to {route.template!r})"


def _row(text: str, expected: str | None, route: Route) -> dict[str, object]:
    return {
        "wording": text,
        "expected": expected,
        "routed": route.instruction or REFUSE,
        "similarity": round(route.similarity, 3),
        "template": route.template,
        "refusal": route.refusal,
    }


if __name__ == "__main__":
    run(main)

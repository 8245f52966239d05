"""The benchmarks that are whole episodes, and are scored only when they are asked for."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from densejudge.data_prep.readers import Episodes, read_episodes
from densejudge.data_prep.readers.benchmarks import robopulse_plus_plus, roboreward
from densejudge.errors import UserError
from densejudge.eval.scorecard.robopulse_plus_plus import robopulse_plus_plus_section
from densejudge.eval.scorecard.roboreward_bench import roboreward_bench_section
from densejudge.eval.scorecard.section import Section
from densejudge.eval.scorecard.settings import ScorecardSettings


class Benchmark(NamedTuple):
    published: str  # its path on the Hub
    format: str
    locate: Callable[[str], str | Path]  # the part of a user's path to read
    section: Callable[..., Section]


# By the name of the section, which is also the setting that gives its path.
BENCHMARKS = {
    "robopulse_plus_plus": Benchmark(
        robopulse_plus_plus.PUBLISHED_ID,
        robopulse_plus_plus.FORMAT,
        robopulse_plus_plus.locate_robopulse_plus_plus,
        robopulse_plus_plus_section,
    ),
    "roboreward_bench": Benchmark(
        roboreward.PUBLISHED_TEST,
        roboreward.FORMAT,
        roboreward.path_of_test_split,
        roboreward_bench_section,
    ),
}


def benchmark_paths(settings: ScorecardSettings) -> dict[str, str]:
    """What to read for each benchmark that is asked for. Naming its section means the published."""
    paths = {}
    for name, benchmark in BENCHMARKS.items():
        given = getattr(settings, name)
        if name in settings.sections or (given and settings.has_section(name)):
            paths[name] = str(benchmark.locate(given or benchmark.published))
    return paths


def read_benchmark(name: str, path: str) -> Episodes:
    episodes, wanted = read_episodes(path), BENCHMARKS[name].format
    if (found := episodes.formats[path]) != wanted:
        raise UserError(f"--{name}: {path} is read as {found}. Give data in {wanted}'s layout.")
    return episodes

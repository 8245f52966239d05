import pytest

from tests.support.datasets import LEFT, RIGHT
from tests.support.hurry import hurried
from tests.support.reasoners import teach_to_guess, write_lit


@pytest.fixture(scope="module", autouse=True)
def always_in_a_hurry(in_a_hurry):
    pass


@pytest.fixture(scope="session")
def lit_flags(flags, once):
    """The command line of a quick reasoner, on episodes whose brightness is their outcome."""
    quick = {
        "data": once("lit", write_lit),
        "frames_per_example": None,
        "scored_frames": 2,
        "logging_steps": 5,
        "route_instructions": False,
        "cut_rate": 0,
        "wrong_task_rate": 0,
        "lr_scheduler_type": "linear",
        "max_scored_episodes": 1,
    }
    return lambda folder, **changes: flags(folder, **quick | changes)


@pytest.fixture(scope="session")
def biased(lit_flags, once):
    """A reasoner whose verdict depends on the wording."""
    chances = {LEFT: 0.95, "leftwards": 0.55, RIGHT: 0.05, "rightwards": 0.45}
    with hurried():
        return once("biased", lambda to: teach_to_guess(lit_flags, to, "qwen3_vl", chances)) / "run"

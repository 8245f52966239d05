"""The recipes and commands that stand for the papers' tables."""

import pytest

from densejudge import UserError
from densejudge.train import autoeval_p, autoeval_s


@pytest.mark.parametrize(
    ("trainer", "recipe"),
    [(autoeval_s, "paper_eg"), (autoeval_s, "paper_rg"), (autoeval_p, "paper")],
)
def test_a_papers_recipe_does_not_train_on_the_sample_unasked(trainer, recipe, tmp_path):
    with pytest.raises(UserError, match=r"names no data.*--data sample"):
        trainer.main(["--config", recipe, "--output_dir", str(tmp_path / "run")])
    assert not any(tmp_path.rglob("*.*"))

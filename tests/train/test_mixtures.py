import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from densejudge import UserError, load_judge, read_episodes
from densejudge.data_prep.episodes.episode import Origin
from densejudge.eval import checkpoint
from densejudge.eval.scorecard.hops import implied_hop
from densejudge.eval.scorecard.progress import progress_section
from densejudge.eval.scorecard.scorer import HeldOut
from densejudge.models.checkpoint import read_card, seen_fingerprints
from densejudge.train import autoeval_p, autoeval_s, export, prm
from densejudge.train.progress.losses import hop_loss
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.mixture import Mixture
from densejudge.train.runs.recipe import parse_recipe
from tests.support.episodes import make_episode
from tests.support.public_sets import write_pairs, write_roboreward
from tests.support.runs import assert_same_weights


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), zipped=True)


@pytest.fixture(scope="module")
def rewards(tmp_path_factory):
    return write_roboreward(tmp_path_factory.mktemp("rewards"))


def mixture(sizes, weights, seed=0):
    origins = [Origin(str(at), weight=weight) for at, weight in enumerate(weights)]
    one = make_episode(length=2)
    sources = zip(origins, sizes, strict=True)
    return Mixture([replace(one, origin=o) for o, size in sources for _ in range(size)], seed)


def scorecard(folder):
    return json.loads((folder / "scorecard.json").read_text())


def test_weights_set_the_shares_and_a_sources_episodes_take_turns():
    mixed = mixture([36, 4], [1, 3])
    drawn = Counter(mixed.episode_at(epoch, at) for epoch in range(18) for at in range(40))
    assert [drawn[at] for at in range(40)] == [5] * 36 + [135] * 4
    assert "25.0% of the examples are from 0" in mixed.describe()[0]
    assert mixture([36, 4], [1e-9, 1]).places == [1, 39]


def test_a_draw_depends_on_seed_epoch_and_index_and_without_weights_is_the_index():
    def epoch(mixed):
        return [mixed.episode_at(3, at) for at in range(40)]

    first = epoch(mixture([36, 4], [1, 3]))
    assert first == epoch(mixture([36, 4], [1, 3])) != epoch(mixture([36, 4], [1, 3], seed=1))
    assert epoch(mixture([36, 4], [None, None])) == list(range(40))


def test_weights_go_with_their_paths():
    def parse(*flags):
        return parse_recipe(PrmRecipe, "prm", None, ["--config", "general_8b", *flags]).settings

    assert len(parse().data_weights) == len(parse().data) > 1
    assert parse("--data", "mine").data_weights == []
    with pytest.raises(UserError, match="one weight for each path"):
        parse("--data_weights", "1", "2")
    with pytest.raises(UserError, match="greater than 0"):
        parse("--data_weights", "1", "0", "1")


def test_the_hop_loss_is_zero_for_true_potentials_and_finite_at_the_ends():
    levels = torch.tensor([0.0, 0.01, 0.4, 0.99, 1.0])
    before, after = torch.cartesian_prod(levels, levels).requires_grad_().unbind(1)
    hops = torch.tensor(implied_hop(before.detach().numpy(), after.detach().numpy()))
    assert implied_hop(np.array([0.2, 0.8]), np.array([0.6, 0.2])) == pytest.approx([0.5, -0.75])
    assert hop_loss(before, after, hops).max() < 1e-9
    wrong = hop_loss(before, after, -hops)
    assert (wrong[hops != 0] > 0).all()
    assert all(g.abs().max() < 200 for g in torch.autograd.grad(wrong.sum(), (before, after)))


def test_a_potential_is_learned_from_pairs_alone(flags, tmp_path):
    pairs, run = write_pairs(tmp_path / "pairs", trajectories=24, zipped=True), tmp_path / "run"
    prm.main(flags(run, data=pairs, max_steps=140, frames_per_example=8, max_cameras=1))
    section = scorecard(run)["progress"]
    assert section["hops"]["direction"]["value"] > 0.9
    assert section["hops"]["mae"]["value"] < 0.15
    assert 0 < read_card(run).training.validation_error < 0.1
    tested = json.loads((run / "split.json").read_text())["test"]
    episode = next(e for e in read_episodes(pairs) if e.id in tested)
    assert load_judge(run).progress(episode)[1:-1] == pytest.approx(np.arange(6) / 5, abs=0.15)


@pytest.mark.cpu
def test_a_mixture_trains_resumes_is_scored_and_exports_no_path(
    pairs, rewards, blocks, flags, tmp_path
):
    run, resumed, public = (tmp_path / name for name in ("run", "resumed", "public"))
    sources = ["--data", *map(str, (pairs, rewards, blocks)), "--data_weights", "2", "1", "1"]
    options = {"data": None, "max_steps": 4, "save_steps": 2, "scored_frames": 4}
    prm.main([*flags(run, **options), *sources])
    prm.main(["--resume_from_checkpoint", str(run / "checkpoint-2"), "--output_dir", str(resumed)])
    assert_same_weights(run / "checkpoint-4", resumed / "checkpoint-4")

    section = scorecard(run)["progress"]
    assert (section["final_mae"]["n"], section["dropped"]) == (6, 0)
    assert min(section["hops"]["mae"]["n"], section["pairs"]["large"]["n"]) > 0
    checkpoint.main([str(run), "--robopulse", "none", "--output_dir", str(tmp_path / "again")])
    assert scorecard(tmp_path / "again")["progress"]["n"] == section["n"]

    export.main([str(run), "--output_dir", str(public), "--base_model", "lab/tiny"])
    assert read_card(public).training.datasets == ["droid"]
    assert not any(str(tmp_path.parent).encode() in f.read_bytes() for f in public.iterdir())


def test_a_clip_of_a_rollout_that_was_trained_on_is_not_new_by_itself(rewards, flags, tmp_path):
    prm.main(flags(tmp_path / "run", data=rewards, max_steps=1, scored_frames=2))
    clips = read_episodes(rewards / "train")
    clips.usable = [replace(episode, known_fingerprint="re-encoded") for episode in clips]
    held_out = HeldOut.among(clips, seen_fingerprints(tmp_path / "run"))
    assert (len(held_out.episodes), held_out.seen) == (0, len(clips))


@pytest.mark.parametrize("trainer", [autoeval_s, autoeval_p])
def test_graders_refuse_pair_records(trainer, pairs, flags, tmp_path):
    with pytest.raises(UserError, match="train only the PRM"):
        trainer.main(flags(tmp_path, data=pairs, frames_per_example=None))


def test_a_grader_trains_on_weighted_roboreward_and_counts_pairs_as_dropped(
    pairs, rewards, blocks, flags, tmp_path, caplog
):
    sources = ["--data", str(rewards), str(blocks), "--data_weights", "3", "1"]
    options = {"data": None, "frames_per_example": None, "scored_frames": 2}
    with caplog.at_level("INFO", "densejudge"):
        autoeval_s.main([*flags(tmp_path / "run", **options), *sources])
    assert f"75.0% of the examples are from {rewards}" in caplog.text
    assert scorecard(tmp_path / "run")["eval_actions"]["rl2"]["n"] == 6

    episodes = read_episodes([pairs, rewards / "test"])
    section = progress_section(
        load_judge(tmp_path / "run"), episodes, data="", frames_per_episode=2
    )
    assert (section["n"], section["dropped"]) == (6, 8)

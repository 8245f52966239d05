import pytest

from densejudge import read_episodes
from densejudge.data_prep.readers import SAMPLE, locate

pytest.importorskip("mujoco")

from examples import curate_then_clone as example


def test_replayed_actions_end_as_they_were_recorded_and_train_a_policy(capsys):
    episodes = read_episodes(SAMPLE)[:10]
    assert {episode.labels.success for episode in episodes} == {True, False}
    replays = [example.replay(locate(SAMPLE), episode) for episode in episodes]
    assert list(map(len, replays)) == list(map(len, episodes))
    assert "ends differently" not in capsys.readouterr().out
    assert example.success_rate(example.fit_network(replays[0][:64], 1, seed=0), scenes=2) == 0

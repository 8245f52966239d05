import pytest

from densejudge import read_episodes
from densejudge.data_prep.readers import SAMPLE, locate

pytest.importorskip("mujoco")

from examples import curate_then_clone as example


@pytest.mark.slow
def test_replayed_actions_end_as_they_were_recorded(capsys):
    episodes = read_episodes(SAMPLE)[:10]
    assert {episode.labels.success for episode in episodes} == {True, False}
    replays = [example.replay(locate(SAMPLE), episode) for episode in episodes]
    assert list(map(len, replays)) == list(map(len, episodes))
    assert "ends differently" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_policy_cloned_from_replayed_successes_succeeds_more_often_than_an_untrained_one():
    successes = [episode for episode in read_episodes(SAMPLE) if episode.labels.success][:24]
    steps = [step for episode in successes for step in example.replay(locate(SAMPLE), episode)]
    cloned, untrained = (
        example.success_rate(example.fit_network(data, epochs, seed=0), scenes=6)
        for data, epochs in ((steps, 40), (steps[:64], 1))
    )
    assert cloned > untrained

import json

from densejudge import load_judge, read_episodes
from densejudge.train.prm import main
from tests.support.formats import LENGTH, write_robomimic


def test_the_prm_trains_on_hdf5(flags, tmp_path):
    data = write_robomimic(tmp_path / "can.hdf5", 8)
    main(flags(tmp_path / "run", data=data, max_steps=1))
    split = json.loads((tmp_path / "run/split.json").read_text())
    assert sorted(id for ids in split.values() for id in ids) == [f"can/demo_{n}" for n in range(8)]
    assert len(load_judge(tmp_path / "run").progress(read_episodes(data)[0])) == LENGTH

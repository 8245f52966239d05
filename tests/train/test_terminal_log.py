import pytest

from densejudge import __version__, load_judge
from densejudge.train import prm
from densejudge.train.runs.terminal_log import log_line


def test_a_log_is_one_sentence_of_the_values_that_a_person_follows():
    logs = {"loss": 0.01234, "grad_norm": 3.0, "reward": 1.5, "rewards/score/mean": 1, "kl": 0.25}
    assert log_line(logs, 20, 2000) == "Step 20 of 2,000: loss 0.0123, reward 1.5, KL 0.25."
    validation = {"eval_error": 0.4, "eval_mae": 0.17, "epoch": 2.0}
    assert log_line(validation, 50, 60) == "Validation at step 50: error 0.4, MAE 0.17."


@pytest.mark.parametrize("disable_tqdm", [True, False])
def test_a_run_prints_no_dictionary_and_records_its_version(flags, tmp_path, capsys, disable_tqdm):
    prm.main(flags(tmp_path, logging_steps=1, disable_tqdm=disable_tqdm, few_shot_baseline=False))
    printed, bars = capsys.readouterr()
    assert ("| 2/2 [" in bars) is not disable_tqdm
    assert "{'" not in printed
    assert printed.count("Step 2 of 2: loss") == printed.count("Validation at step 2: error") == 1
    assert load_judge(tmp_path).card.densejudge_version == __version__

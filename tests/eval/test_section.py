from types import SimpleNamespace

import pytest

from densejudge import UserError
from densejudge.eval.scorecard.section import judge_each, judge_in_batches

ITEMS = [SimpleNamespace(id=letter) for letter in "abcde"]


def test_a_broken_item_costs_only_itself_and_only_its_batch_is_tried_again():
    batches = []

    def judge_batch(batch):
        batches.append("".join(item.id for item in batch))
        if "c" in batches[-1]:
            raise UserError("the video is broken")
        return batches[-1].upper()

    results, causes = judge_in_batches(ITEMS, judge_batch, "Judging", batch_size=2)
    assert [item.id + result for item, result in results] == ["aA", "bB", "dD", "eE"]
    assert causes == {"c": "the video is broken"}
    assert batches == ["ab", "cd", "c", "d", "e"]


def test_an_item_judged_alone_is_tried_once():
    tried = []

    def refuse(item):
        tried.append(item)
        raise UserError("no")

    assert judge_each(ITEMS, refuse, "Judging") == ([], dict.fromkeys("abcde", "no"))
    assert tried == ITEMS


def test_a_missing_result_is_a_fault_and_shifts_no_other():
    with pytest.raises(ValueError, match="shorter"):
        judge_in_batches(ITEMS, lambda batch: batch[1:], "Judging")

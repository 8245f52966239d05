import pytest
import torch

from densejudge.eval.figures.thresholds import best_threshold
from densejudge.models.progress.losses import bin_loss, ranking_loss
from densejudge.train.runs.losses import paraphrase_loss


def test_the_bins_that_minimise_the_loss_have_the_label_as_their_mean():
    logits = torch.zeros(3, 5, requires_grad=True)
    labels = torch.tensor([0.0, 0.3, 1.0])
    bin_loss(logits, labels).sum().backward()
    target = logits.softmax(-1) - logits.grad
    assert (target @ torch.linspace(0, 1, 5)).tolist() == pytest.approx(labels.tolist(), abs=1e-6)


def test_a_pair_in_the_wrong_order_costs_more_than_a_tie():
    right, tie, wrong = ranking_loss(torch.tensor([0.7, 0.5, 0.3]), torch.tensor(0.5)).tolist()
    assert right < 0.01 < tie < 1 < wrong


def test_the_paraphrase_loss_is_the_variance_over_wordings_only():
    predictions = torch.tensor([[[0.2, 1.0], [0.6, 1.0]], [[0.9, 0.0], [0.9, 0.0]]])
    assert paraphrase_loss(predictions).tolist() == pytest.approx([0.04, 0])


@pytest.mark.parametrize(
    ("positives", "negatives", "threshold"),
    [
        ([0.9, 0.8], [0.1], 0.5),
        ([0.3, 0.4, 0.9], [0.1, 0.2], 0.25),
        ([0.99] * 9 + [0.6], [0.89], 0.94),  # one failure weighs as much as all the successes
        ([0.9], [], 0.5),
    ],
)
def test_the_threshold_has_the_best_balanced_accuracy(positives, negatives, threshold):
    assert best_threshold(positives, negatives) == pytest.approx(threshold)

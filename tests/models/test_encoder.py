import numpy as np
import pytest
import torch

from densejudge.models.backbone.encoder import ImageEncoder
from densejudge.models.backbone.feature_cache import FeatureCache


@pytest.mark.parametrize(("rounding", "passes"), [(0, 5), (1e-3, 28)])
def test_on_a_cpu_batches_are_used_only_where_they_change_nothing(rounding, passes):
    sizes = []

    def tower(images):
        sizes.append(len(images))
        return torch.tensor(np.array(images)).float() + rounding * (len(images) - 1)

    images = [np.full(3, number, np.uint8) for number in range(26)]
    features = ImageEncoder(tower, FeatureCache(), torch.device("cpu")).encode([*images, images[0]])
    assert features[:, 0].tolist() == [*range(26), 0]
    assert len(sizes) == passes

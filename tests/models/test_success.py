import numpy as np
import pytest

from densejudge.models.success import done_from, is_success


@pytest.mark.parametrize(
    ("p_success", "done"),
    [
        ("0111100", None),  # done and then undone
        ("0100001", 6),
        ("0111011", 1),  # a short lapse is noise
        ("0110011", 5),  # unless it had barely been done
        ("01110001", 7),
        ("1", 0),
    ],
)
def test_a_success_is_done_at_the_end_and_dates_from_its_last_real_lapse(p_success, done):
    values = np.array(list(p_success), float)
    assert is_success(values, 0.5) == (done is not None)
    assert done_from(values, 0.5, sustain=3) == done

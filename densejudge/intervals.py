"""The confidence interval of a proportion, which the router's test and the audit both report."""

from statistics import NormalDist

SIGNIFICANCE = 0.05


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval. Unlike SciPy's, it does not need `share * count` to be whole."""
    correction = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2) ** 2 / count
    half_width = (correction * share * (1 - share) + correction**2 / 4) ** 0.5
    low, high = ((share + correction / 2 + s * half_width) / (1 + correction) for s in (-1, 1))
    # Rounding must not put an end outside [0, 1], or the share outside its own interval.
    return max(0.0, min(low, share)), min(1.0, max(high, share))

"""The 95% interval of a mean over clustered questions."""

from collections.abc import Sequence

from scipy.special import stdtrit  # Student's t quantile; scipy.stats is a second slower to import

from ..metrics.aggregate import clustered_stderr, mean


def clustered_interval(items: Sequence[tuple[str, float]]) -> tuple[float, float] | None:
    """From (cluster, value) pairs, with C-1 degrees of freedom. None for fewer than 2 clusters."""
    centre, stderr = mean(value for _, value in items), clustered_stderr(items)
    if isinstance(centre, str) or isinstance(stderr, str):
        return None
    clusters = len({cluster for cluster, _ in items})
    margin = float(stdtrit(clusters - 1, 0.975)) * stderr
    return centre - margin, centre + margin

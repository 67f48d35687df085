"""How sure a measured share is."""

import numpy as np

CHANCE_EACH_SIDE = 0.025


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval for `count` of `total`."""
    return 1 - _upper_bound(total - count, total), _upper_bound(count, total)


def _upper_bound(count: int, total: int) -> float:
    """The share at which `count` or fewer would be seen with CHANCE_EACH_SIDE."""
    if count >= total:
        return 1.0
    seen = np.arange(count + 1)
    log_ways = np.append(0, np.cumsum(np.log((total - seen[:-1]) / seen[1:])))
    low, high = 0.0, 1.0
    for _ in range(45):
        share = (low + high) / 2
        chance = np.exp(log_ways + seen * np.log(share) + (total - seen) * np.log1p(-share)).sum()
        low, high = (share, high) if chance > CHANCE_EACH_SIDE else (low, share)
    return high

"""The largest inputs that are accepted."""

MAX_PIXELS = 160_000_000
MAX_KERNEL = 511  # pixels a side
MAX_ESTIMATE = 255  # the same, for a kernel that is estimated
MAX_GAMMA = 3  # cameras use about 2.2

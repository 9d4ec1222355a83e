"""The warnings that stablelearn issues. A user's mistake is a plain ValueError."""


class StableLearnWarning(UserWarning):
    """Something about the data or the fit that the user should know."""


class LeakageWarning(StableLearnWarning):
    """A column gives the label away."""

"""The proxy job: the strongest component of a model that tracks a protected attribute."""

"""Moments, sample weights, rank, splits and samples, on arrays."""

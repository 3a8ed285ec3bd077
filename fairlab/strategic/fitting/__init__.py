"""Fit the four models."""

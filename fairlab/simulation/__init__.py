"""Simulated books of business, so that every job runs without a download."""

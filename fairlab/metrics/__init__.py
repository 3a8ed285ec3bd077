"""Rates by group, their intervals and their tests."""

"""The gap between groups that remains after the controls."""

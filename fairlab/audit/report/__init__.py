"""The audit's results as text, tables and plots."""

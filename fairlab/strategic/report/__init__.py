"""The summary text, tables and plots of a strategic run."""

"""The proxy job's sentences, tables and plots."""

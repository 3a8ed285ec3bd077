"""The text, tables and plots of a repair."""

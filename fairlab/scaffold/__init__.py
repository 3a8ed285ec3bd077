"""Describe a table, and generate a first option file for it."""

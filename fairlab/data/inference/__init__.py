"""Decisions about a whole table: column roles, inputs and encodings."""

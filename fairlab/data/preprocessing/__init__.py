"""Filters, remappings and operations on one block of rows."""

"""Readers of other tools' models."""

"""Saved and imported models, and scoring with them."""

"""The repair job: an accurate model that provably has no proxy."""

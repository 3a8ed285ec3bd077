"""Generalized linear models: design matrices, the loss, and batched proximal Newton solvers."""

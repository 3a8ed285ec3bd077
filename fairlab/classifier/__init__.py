"""Logistic regression with penalties on the differences between groups' error rates."""

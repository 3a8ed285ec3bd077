"""Analyses of the fitted models: sensitivity, verification, retraining and gradient descent."""

"""The search for proxies: covariances in, bounds and certificates out."""

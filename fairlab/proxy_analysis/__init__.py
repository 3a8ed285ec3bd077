"""From a dataset and a model to reviewed proxy verdicts. The proxy and repair jobs share it."""

"""Convert a dataset and settings into customer populations and market assumptions."""

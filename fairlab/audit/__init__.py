"""The audit: measures any model's decisions or scores by group."""

"""Option files: the schema, loading and typed specs."""

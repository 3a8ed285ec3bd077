"""Row and array types, errors, parallel execution and JSON input."""

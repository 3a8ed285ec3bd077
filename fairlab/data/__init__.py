"""From a file to encoded rows: reading, preparing and encoding."""

"""The classifier's result files, findings, display tables and plots."""

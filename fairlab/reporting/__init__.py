"""The `Result` of a job, and everything that formats, shows or writes one."""

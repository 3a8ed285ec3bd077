"""The search for a less discriminatory alternative at a fixed selection rate."""

"""A regression's bands, tests and diagnostics, on arrays."""

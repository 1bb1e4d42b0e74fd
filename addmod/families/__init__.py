"""Response distributions, one to a file."""

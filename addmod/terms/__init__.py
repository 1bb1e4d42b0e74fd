"""What one term can do: smooth a residual, and be evaluated at new values."""

"""The graphical lasso and its refit."""

"""The file format of saved models, and its migrations."""

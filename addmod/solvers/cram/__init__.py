"""Several responses of low rank: the joint penalty and the refit."""

"""How work is run: compilation, threads and progress."""

"""The Gaussian copula behind a nonparanormal graph: its correlation matrix and its margins."""

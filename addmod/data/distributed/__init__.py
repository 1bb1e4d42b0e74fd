"""Regression on a Dask DataFrame, whose partitions are reduced to sums that fit in memory.

`survey` finds the rows from which the encoder is learned, `knots` and `whitening` make the basis
that of all rows, and `rows` offers the partitions to the models. `lazy` returns values by row.
This package alone imports Dask, and is imported only for a Dask DataFrame.
"""

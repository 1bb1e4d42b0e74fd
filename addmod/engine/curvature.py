"""Each block's curvature under weights other than those on which its basis was built."""

from __future__ import annotations

from addmod.arrays import Ints
from addmod.engine.sweeps import Curvature, Layout
from addmod.runtime.compiled import bare_kernel


@bare_kernel
def finish_curvature(
    layout: Layout, blocks: Ints, total_weight: float, curvature: Curvature
) -> None:
    """Turn the blocks' weighted cross-products and sums into curvatures and means.

    With `total_weight` above zero, the intercept is profiled out.
    """
    for block in blocks:
        first = layout.starts[block]
        width, scale = layout.starts[block + 1] - first, layout.scale[first:]
        matrix = curvature.values[curvature.starts[block] :]
        sums, inverse = matrix[width * width :], 1 / total_weight if total_weight > 0 else 0.0
        local = layout.dense_row[block] < 0 and (
            layout.reader_starts[block + 1] > layout.reader_starts[block]
        )
        bound = 1e-12
        for a in range(width):
            total = 0.0
            for b in range(width):
                value = (matrix[a * width + b] - sums[a] * sums[b] * inverse) * scale[a] * scale[b]
                if local:
                    stride = (
                        layout.reader_starts[block + 1] - layout.reader_starts[block]
                    ) // width
                    value -= layout.readers[
                        layout.reader_starts[block] + (a + 1) * stride - width + b
                    ]
                elif a == b:
                    value += 1.0 - scale[a] * scale[a]
                matrix[a * width + b], total = value, total + abs(value)
            bound = total if total > bound else bound
        for a in range(width):
            sums[a] *= scale[a] * inverse
        curvature.bound[block] = bound

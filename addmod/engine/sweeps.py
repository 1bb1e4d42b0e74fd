"""The backfitting loop: smooth, then shrink. Every regression model runs on these kernels.

A block's coefficients are scaled so that its penalty is lambda times their length. With `scale`
the root of a column's gain, the column enters as `scale * column` and has ridge `1 - scale^2`,
so that a block's curvature is the identity under the weights on which its basis was built.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import bare_kernel, bare_subkernel, scalar_subkernel

_INNER_STEPS = 40


class Layout(NamedTuple):
    """The blocks on a set of rows. A block is cubics in cells, or dense columns."""

    starts: Ints
    scale: Floats
    dense_row: Ints  # a block's first row in `dense`, or -1
    dense: Floats
    x: Floats
    variable: Ints
    order: Ints  # each term's rows, cell by cell
    ends: Ints  # where each cell stops in `order`
    cell_starts: Ints
    low: Floats
    inverse_width: Floats
    cubic_starts: Ints
    cubics: Floats
    reader_starts: Ints
    readers: Floats


class Curvature(NamedTuple):
    """Under other weights: each block's curvature matrix, then the means of its columns."""

    starts: Ints  # by block
    values: Floats
    bound: Floats  # by block: above the largest eigenvalue, or 0 where the matrix is the inverse


@scalar_subkernel
def _cell_moments(
    x: Floats, rows: Ints, low: float, inverse_width: float, r: Floats, w: Floats, out: Floats
) -> None:
    # Two sets of sums hide the latency of each addition.
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
    weighted, shift, half = len(w) > 0, -low * inverse_width, len(rows) >> 1
    if inverse_width == 0.0:
        for row in rows:
            a0 += r[row] * w[row] if weighted else r[row]
    else:
        upper = rows[half:]
        for i in range(half):
            row, other = rows[i], upper[i]
            u, v = r[row], r[other]
            if weighted:
                u, v = u * w[row], v * w[other]
            s, t = x[row] * inverse_width + shift, x[other] * inverse_width + shift
            a0, a1, b0, b1 = a0 + u, a1 + u * s, b0 + v, b1 + v * t
            u, v = u * (s * s), v * (t * t)
            a2, a3, b2, b3 = a2 + u, a3 + u * s, b2 + v, b3 + v * t
        if len(rows) & 1:
            row = upper[half]
            u, s = r[row] * w[row] if weighted else r[row], x[row] * inverse_width + shift
            a0, a1, a2, a3 = a0 + u, a1 + u * s, a2 + u * s * s, a3 + u * s * s * s
    out[0], out[1], out[2], out[3] = a0 + b0, a1 + b1, a2 + b2, a3 + b3


@bare_subkernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_subkernel
def _read(
    layout: Layout,
    block: int,
    r: Floats,
    w: Floats,
    unit: float,
    theta: Floats,
    moments: Floats,
    out: Floats,
) -> None:
    """The block's smooth of the residual: minus the gradient. Empty `w` means `unit` for all rows.

    With no `theta`, these are the inner products with the orthonormal columns.
    """
    first = layout.starts[block]
    width = layout.starts[block + 1] - first
    if layout.dense_row[block] >= 0:
        for a in range(width):
            column, total = layout.dense[layout.dense_row[block] + a], 0.0
            if len(w):
                for i in range(len(r)):
                    total += column[i] * r[i] * w[i]
            out[a] = total if len(w) else unit * _dot(r, column)
    else:
        x, rows, begin, size = layout.x[layout.variable[block]], layout.order[block], 0, 0
        for c in range(layout.cell_starts[block], layout.cell_starts[block + 1]):
            own = rows[begin : layout.ends[c]]
            _cell_moments(x, own, layout.low[c], layout.inverse_width[c], r, w, moments[size:])
            begin, size = layout.ends[c], size + 4
        for i in range(0 if len(w) else size):
            moments[i] *= unit
        reading = layout.cubics[layout.cubic_starts[block] :]
        if len(theta) and layout.reader_starts[block + 1] > layout.reader_starts[block]:
            reading = layout.readers[layout.reader_starts[block] :]
            for a in range(width):
                moments[size + a] = theta[first + a]
            size += width
        for a in range(width):
            out[a] = _dot(moments[:size], reading[a * size :])
    for a in range(width if len(theta) else 0):
        scale = layout.scale[first + a]
        out[a] = scale * out[a] - (1.0 - scale * scale) * theta[first + a]


@bare_subkernel
def _subtract(
    layout: Layout, block: int, change: Floats, constant: float, r: Floats, cubic: Floats
) -> None:
    """Take the block's function with coefficients `change`, plus a constant, from `r`."""
    first = layout.starts[block]
    width = layout.starts[block + 1] - first
    if layout.dense_row[block] >= 0:
        for a in range(width):
            column, step = (
                layout.dense[layout.dense_row[block] + a],
                change[a] * layout.scale[first + a],
            )
            level = constant if a == 0 else 0.0
            for i in range(len(r)):
                r[i] -= step * column[i] + level
        return
    cell = layout.cell_starts[block]
    size = 4 * (layout.cell_starts[block + 1] - cell)
    for i in range(size):
        cubic[i] = 0.0
    for a in range(width):
        column = layout.cubics[layout.cubic_starts[block] + a * size :]
        step = change[a] * layout.scale[first + a]
        for i in range(size):
            cubic[i] += step * column[i]
    x, rows, begin = layout.x[layout.variable[block]], layout.order[block], 0
    for c in range(size >> 2):
        c0, c1, c2, c3 = (
            cubic[4 * c] + constant,
            cubic[4 * c + 1],
            cubic[4 * c + 2],
            cubic[4 * c + 3],
        )
        inverse_width, own = layout.inverse_width[cell + c], rows[begin : layout.ends[cell + c]]
        begin, shift = layout.ends[cell + c], -layout.low[cell + c] * inverse_width
        if inverse_width == 0.0:
            for row in own:
                r[row] -= c0
        else:
            for row in own:
                t = x[row] * inverse_width + shift
                r[row] -= c0 + t * (c1 + t * (c2 + t * c3))


@bare_subkernel
def _shrink_hilbert(v: Floats, variances: Floats, rho: float) -> None:
    """The proximal step of rho |f|_H, where |f|_H^2 = sum v^2 / variances."""
    t = 0.0
    for a in range(len(v)):
        t += variances[a] * v[a] * v[a]
    if t <= rho * rho:
        for a in range(len(v)):
            v[a] = 0.0
        return
    # Newton's method on a concave function of u = 1 / t, from below.
    u = 0.0
    for _ in range(100):
        square = slope = 0.0
        for a in range(len(v)):
            damping = 1.0 / (1.0 + u * variances[a])
            part = variances[a] * (v[a] * damping) ** 2
            square, slope = square + part, slope + part * damping * variances[a]
        step = square * (np.sqrt(square) / rho - 1.0) / slope
        u += step
        if step <= 1e-13 * u:
            break
    for a in range(len(v)):
        v[a] *= u * variances[a] / (1.0 + u * variances[a])


@bare_subkernel
def _shrink_nuclear(v: Floats, width: int, lam: float, work: Floats) -> float:
    """Soft-threshold the singular values of `v` (response by column), and return the largest."""
    count = len(v) // width
    short, long = (count, width) if count <= width else (width, count)
    across, along = (width, 1) if count <= width else (1, width)
    size = long + short  # Each row of `work` carries its rotation along.
    for a in range(short):
        for i in range(size):
            work[a * size + i] = v[a * across + i * along] if i < long else 1.0 * (i - long == a)
    for _ in range(30):  # One-sided Jacobi rotations make the rows orthogonal.
        settled = True
        for a in range(short):
            for b in range(a):
                p, q = work[a * size : (a + 1) * size], work[b * size : (b + 1) * size]
                pp, qq, pq = _dot(p[:long], p), _dot(q[:long], q), _dot(p[:long], q)
                if pq * pq > 1e-24 * pp * qq and abs(pq) > 1e-14 * (
                    lam * lam if lam * lam < pp + qq else pp + qq
                ):
                    settled, ratio = False, (qq - pp) / (2 * pq)
                    tangent = (1.0 if ratio >= 0 else -1.0) / (
                        abs(ratio) + np.sqrt(1 + ratio * ratio)
                    )
                    cosine = 1 / np.sqrt(1 + tangent * tangent)
                    for i in range(size):
                        p[i], q[i] = (
                            cosine * (p[i] - tangent * q[i]),
                            cosine * (q[i] + tangent * p[i]),
                        )
        if settled:
            break
    for i in range(len(v)):
        v[i] = 0.0
    largest = 0.0
    for a in range(short):
        p = work[a * size : (a + 1) * size]
        value = np.sqrt(_dot(p[:long], p))
        largest = value if value > largest else largest
        for b in range(short if value > lam else 0):
            for i in range(long):
                v[b * across + i * along] += (1 - lam / value) * p[long + b] * p[i]
    return largest


@bare_subkernel
def _shrink(
    v: Floats,
    first: int,
    width: int,
    lam: float,
    rho: float,
    variances: Floats | None,
    nuclear: Floats | None,
) -> float:
    """Apply the model's rule to `v`, and return the lambda above which the block is zero."""
    if variances is not None:  # noqa: SIM102  (numba drops the branch only if it stands alone)
        if rho > 0.0 and first < len(variances):
            _shrink_hilbert(v, variances[first:], rho)
    if nuclear is not None:  # noqa: SIM102
        if width > 1 and lam > 0.0:
            return _shrink_nuclear(v, width, lam, nuclear)
    length = np.sqrt(_dot(v, v))
    factor = 1.0 - lam / length if length > lam else 0.0
    for i in range(len(v)):
        v[i] *= factor
    return length


@bare_kernel
def sweep(
    layout: Layout,
    blocks: Ints,
    penalized: Floats,
    lam: float,
    rho: float,
    variances: Floats | None,
    nuclear: Floats | None,
    theta: Floats,
    residual: Floats,
    weights: Floats,
    curvature: Curvature,
    target: float,
    most: int,
    seed: int,
    work: Floats,
) -> tuple[float, int]:
    """Update `blocks` in turn, until no update exceeds `target` or `most` sweeps are done.

    A nonzero `seed` shuffles all blocks but the first before each sweep: in a fixed order, terms
    that share a common factor converge very slowly.
    Empty `weights` are all 1 / n, and an empty `curvature` is the identity.
    Returns the last sweep's largest update, and the number of sweeps.
    """
    count, intercept = len(theta), layout.starts[len(layout.starts) - 2]
    gradient, new, change, cubic = work[0], work[1], work[2], work[3]
    largest, done, unit = np.inf, 0, 1.0 / residual.shape[1]
    while largest > target and done < most:
        largest, done = 0.0, done + 1
        for place in range(len(blocks) - 1 if seed else 0, 1, -1):
            seed = (seed * 48271) % 2147483647
            other = 1 + seed % place
            blocks[place], blocks[other] = blocks[other], blocks[place]
        for block in blocks:
            first = layout.starts[block]
            width = layout.starts[block + 1] - first
            size, bound, matrix = count * width, 1.0, curvature.values
            for k in range(count):
                _read(
                    layout,
                    block,
                    residual[k],
                    weights,
                    unit,
                    theta[k],
                    cubic,
                    gradient[k * width :],
                )
            if len(curvature.starts):
                bound, matrix = curvature.bound[block], curvature.values[curvature.starts[block] :]
            for i in range(size):
                change[i] = 0.0
            step, opening = 1.0 / bound if bound > 0 else 1.0, 0.0
            own_lam, own_rho = step * lam * penalized[block], step * rho
            for inner in range(_INNER_STEPS if len(curvature.starts) and bound > 0 else 1):
                for k in range(count):
                    for a in range(width):
                        i, row = k * width + a, matrix[a * width :]
                        slope = gradient[i]
                        if bound == 0:
                            slope = _dot(gradient[k * width : (k + 1) * width], row)
                        elif inner:
                            slope -= _dot(change[k * width : (k + 1) * width], row)
                        new[i] = theta[k, first + a] + change[i] + step * slope
                _shrink(new[:size], first, width, own_lam, own_rho, variances, nuclear)
                moved = 0.0
                for k in range(count):
                    for a in range(width):
                        i, total = k * width + a, new[k * width + a] - theta[k, first + a]
                        moved, change[i] = moved + (total - change[i]) ** 2, total
                opening = opening if inner else moved
                if moved <= 0.003 * opening:
                    break
            if opening == 0.0:
                continue
            moved = (
                np.sqrt(opening) * bound if bound > 0 else np.sqrt(_dot(gradient[:size], gradient))
            )
            largest = moved if moved > largest else largest
            for k in range(count):
                own, constant = change[k * width : (k + 1) * width], 0.0
                if len(curvature.starts):  # The intercept follows, to keep the residual centred.
                    constant = -_dot(own, matrix[width * width :])
                    if constant != 0.0:
                        theta[k, intercept] += constant
                _subtract(layout, block, own, constant, residual[k], cubic)
                for a in range(width):
                    theta[k, first + a] = new[k * width + a]
    return largest, done


@bare_kernel
def read_blocks(
    layout: Layout, blocks: Ints, score: Floats, theta: Floats, work: Floats, out: Floats
) -> None:
    """Smooth each row of `score` with each block, into the block's own place in `out`."""
    for block in blocks:
        for k in range(len(score)):
            own = out[k, layout.starts[block] :]
            _read(layout, block, score[k], own[:0], 1.0, theta[k], work[3], own)


@bare_kernel
def subtract_blocks(
    layout: Layout, blocks: Ints, theta: Floats, work: Floats, residual: Floats
) -> None:
    for block in blocks:
        for k in range(len(theta)):
            _subtract(layout, block, theta[k, layout.starts[block] :], 0.0, residual[k], work[3])


@bare_kernel
def measure_blocks(
    starts: Ints,
    blocks: Ints,
    penalized: Floats,
    lam: float,
    rho: float,
    variances: Floats | None,
    nuclear: Floats | None,
    theta: Floats,
    gradient: Floats,
    work: Floats,
    entry_lams: Floats,
    violation: Floats,
) -> None:
    """For each block: the lambda that would zero it, and how far it is from optimal."""
    count, new = len(theta), work[1]
    for place, block in enumerate(blocks):
        first, own_lam = starts[block], lam * penalized[block]
        width, length, excess = starts[block + 1] - first, 0.0, 0.0
        for k in range(count):
            for a in range(width):
                new[k * width + a] = theta[k, first + a] + gradient[k, first + a]
                length += theta[k, first + a] ** 2
        entry_lams[block] = _shrink(
            new[: count * width], first, width, own_lam, rho, variances, nuclear
        )
        # The length of the next update understates the subgradient's error for a tiny block.
        exact = length > 0.0 and variances is None and nuclear is None
        tilt = own_lam / np.sqrt(length) if exact else 0.0
        for k in range(count):
            for a in range(width):
                value = theta[k, first + a]
                error = (
                    gradient[k, first + a] - tilt * value if exact else new[k * width + a] - value
                )
                excess += error * error
        violation[place] = np.sqrt(excess)

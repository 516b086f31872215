"""Training the cascade's experts: disturbed descriptors, and Adam on a network with one hidden layer."""

import numpy as np

from aamkit.core.types import Array
from aamkit.kernels.cascade import MOST_EXPONENT, OUTPUTS
from aamkit.kernels.descriptor import DIRECTIONS, histograms, sample_grid
from aamkit.kernels.linear import multiply
from aamkit.kernels.simd import WIDTH, kernel, load, maximum, minimum, splat, sqrt, store, total, where_positive

# Descriptors are kept as bytes, in units of one over this. Hardly any element is above 255 of them.
BYTE_GAIN = 48.0
BATCH = 64
# So many blocks of views in a row show different examples through the same frames, and can be spliced.
SPLICED = 4
# Degrees of freedom of the Student-t likelihood. Few, so that wrong labels and hopeless views pull little.
FREEDOM = 4.0
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99

# Rows of the array that says how each lane's grid is disturbed.
GAIN, SLOPE_X, SLOPE_Y, CURVE, NOISE, EDGE_X, EDGE_Y, EDGE_AT, COVER, COVER_GAIN = range(10)
DISTURBANCES = 10


@kernel
def _disturb(grid: Array, zoom: float, how: Array, noise: Array, at: int, out: Array) -> None:
    """Relight a grid, hide what lies beyond an edge behind its own transpose, and add noise from `noise[at:]`."""
    side, half = len(grid), zoom * (len(grid) - 1) / 2
    curve, grain = load(how, (CURVE, 0)), load(how, (NOISE, 0)) * (1 / zoom)
    linear, square, slope = 1 + curve, curve * (-1 / 255), load(how, (SLOPE_X, 0)) * zoom
    edge_x, cover, cover_gain = load(how, (EDGE_X, 0)), load(how, (COVER, 0)), load(how, (COVER_GAIN, 0))
    for i in range(side):
        y = zoom * i - half
        gain = load(how, (GAIN, 0)) - half * load(how, (SLOPE_X, 0)) + y * load(how, (SLOPE_Y, 0))
        beyond = (y * load(how, (EDGE_Y, 0)) - half * edge_x - load(how, (EDGE_AT, 0))) * (1 / zoom)
        for j in range(side):
            value = load(grid, (i, j, 0))
            value *= (linear + square * value) * maximum(gain, 0.05)
            value += minimum(maximum(beyond, 0), 1) * (cover + cover_gain * load(grid, (j, i, 0)) - value)
            store(out, (i, j, 0), value + grain * load(noise, at + (i * side + j) * WIDTH))
            gain, beyond = gain + slope, beyond + edge_x


@kernel
def describe_disturbed(
    pixels: Array,
    levels: Array,
    frames: Array,
    steps: Array,
    side: int,
    cells: int,
    zooms: Array,
    disturbances: Array,
    noise: Array,
    picks: Array,
    blocks: Array,
    out: Array,
) -> None:
    """Write byte descriptors for the listed `blocks` of `frames` (B, 6, WIDTH) into `out` (B * WIDTH, D).

    Block `b` is read from the level for `steps[b]`, and disturbed by `disturbances[picks[b]]` and the noise that
    starts at `picks[b]`.
    """
    length = cells * cells * DIRECTIONS
    grid, disturbed = np.empty((side, side, WIDTH), np.float32), np.empty((side, side, WIDTH), np.float32)
    features, packed = np.empty((out.shape[1], WIDTH), np.float32), np.empty((out.shape[1], WIDTH), np.uint8)
    for b in blocks:
        for z in range(len(zooms)):
            sample_grid(pixels, levels, frames[b], steps[b], zooms[z], grid)
            _disturb(grid, zooms[z], disturbances[picks[b]], noise, picks[b] + z * WIDTH, disturbed)
            histograms(disturbed, cells, features, z * length)
        for d in range(len(features)):
            store(packed, (d, 0), minimum(load(features, (d, 0)) * BYTE_GAIN + 0.5, 255))
        for lane in range(WIDTH):
            row = out[b * WIDTH + lane]
            for d in range(len(row)):
                row[d] = packed[d, lane]


@kernel
def adam(values: Array, gradient: Array, moments: Array, rate: float, decay: float) -> None:
    """One step on flat `values`, with decoupled weight decay. `moments` is (2, N)."""
    for j in range(0, len(values), WIDTH):
        slope = load(gradient, j)
        first = MOMENTUM * load(moments, (0, j)) + (1 - MOMENTUM) * slope
        second = SQUARE_MOMENTUM * load(moments, (1, j)) + (1 - SQUARE_MOMENTUM) * (slope * slope + 1e-12)
        store(moments, (0, j), first + 1e-20)
        store(moments, (1, j), second)
        store(values, j, load(values, j) * (1 - rate * decay) - rate * first / sqrt(second))


@kernel
def _loss_gradient(outputs: Array, x: float, y: float) -> None:
    """Replace an expert's outputs by the gradient of the negative log likelihood of the offset `(x, y)`."""
    p, q, r = np.exp(min(outputs[2], MOST_EXPONENT)), np.exp(min(outputs[3], MOST_EXPONENT)), outputs[4]
    x, y = outputs[0] - x, outputs[1] - y
    u, v = p * x + r * y, q * y
    weight = (FREEDOM + 2) / (FREEDOM + u * u + v * v)
    outputs[0], outputs[1] = weight * u * p, weight * (u * r + v * q)
    outputs[2], outputs[3], outputs[4] = weight * u * p * x - 1, weight * v * v - 1, weight * u * y


@kernel
def train_expert(
    features: Array,
    offsets: Array,
    order: Array,
    masks: Array,
    centre: Array,
    rate: float,
    decay: float,
    values: Array,
) -> None:
    """Fit a network to the rows of `features` (N, D) and `offsets` (N, 2) that `order` lists, a batch at a time.

    `values` is flat: the hidden layer's weights (D, H), its bias (H,), and the heads (OUTPUTS, H + WIDTH). The input
    is `features / BYTE_GAIN - centre`. D is a multiple of WIDTH. Where one of the (M, D) `masks` is 1, a feature is
    taken from the same patch of another example in its run of SPLICED.
    """
    length = features.shape[1]
    units = (len(values) - OUTPUTS * WIDTH) // (length + 1 + OUTPUTS)
    bias, end = length * units, (length + 1) * units
    gradient, moments = np.zeros(len(values), np.float32), np.zeros((2, len(values)), np.float32)
    weights, weight_slopes = values[:bias].reshape(length, units), gradient[:bias].reshape(length, units)
    heads, head_slopes = values[end:].reshape(OUTPUTS, units + WIDTH), gradient[end:].reshape(OUTPUTS, units + WIDTH)
    inputs, hidden = np.empty((BATCH, length), np.float32), np.empty((BATCH, units), np.float32)
    outputs, batches = np.empty((BATCH, OUTPUTS), np.float32), len(order) // BATCH
    transposed = inputs.T
    for batch in range(batches):
        for n in range(BATCH):
            row = order[batch * BATCH + n]
            block, draw = row // WIDTH, (batch * BATCH + n) * 40503 >> 4
            donor = row + ((block + 1 + draw % (SPLICED - 1)) % SPLICED - block % SPLICED) * WIDTH
            mask = draw % max(len(masks), 1)
            for d in range(0, length, WIDTH):
                value = load(features, (row, d))
                if len(masks):
                    value += load(masks, (mask, d)) * (load(features, (donor, d)) - value)
                store(inputs, (n, d), value * (1 / BYTE_GAIN) - load(centre, d))
        multiply(transposed, weights, hidden, False)
        for j in range(bias, len(values), WIDTH):
            store(gradient, j, splat(0))
        for n in range(BATCH):
            for j in range(0, units, WIDTH):
                store(hidden, (n, j), maximum(load(hidden, (n, j)) + load(values, bias + j), 0))
            for o in range(OUTPUTS):
                amount = splat(0)
                for j in range(0, units, WIDTH):
                    amount += load(hidden, (n, j)) * load(heads, (o, j))
                outputs[n, o] = total(amount) + heads[o, units]
        for n in range(BATCH):
            row = order[batch * BATCH + n]
            _loss_gradient(outputs[n], offsets[row, 0], offsets[row, 1])
        for n in range(BATCH):
            for o in range(OUTPUTS):
                head_slopes[o, units] += outputs[n, o]
            for j in range(0, units, WIDTH):
                active, slope = load(hidden, (n, j)), splat(0)
                for o in range(OUTPUTS):
                    slope += outputs[n, o] * load(heads, (o, j))
                    store(head_slopes, (o, j), load(head_slopes, (o, j)) + outputs[n, o] * active)
                slope = where_positive(active, slope)
                store(hidden, (n, j), slope)
                store(gradient, bias + j, load(gradient, bias + j) + slope)
        multiply(inputs, hidden, weight_slopes, False)
        # The rate rises over the first twentieth of the batches, then falls to nothing.
        done = (batch + 0.5) / batches
        adam(values, gradient, moments, rate * min(20 * done, 1 - done), decay)

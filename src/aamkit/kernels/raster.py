"""Textured, lit triangles behind a depth buffer."""

from aamkit.core.types import Array
from aamkit.kernels.simd import kernel


@kernel
def paint_grid(canvas: Array, depth: Array, grid: Array, texture: Array) -> None:
    """Paint the side of a surface that faces the camera.

    Args:
        canvas: (H, W, 4) uint8; alpha becomes 255 where the surface is painted.
        depth: (H, W) float32, the nearest z so far.
        grid: (rows, columns, 8) float32 vertices: x, y, z, the texture's x and y, and the light's red, green and blue.
        texture: (h, w, 3) uint8, at least 2 x 2.
    """
    height, width = depth.shape
    last_u, last_v = texture.shape[1] - 1.001, texture.shape[0] - 1.001
    for row in range(grid.shape[0] - 1):
        for half in range(2 * (grid.shape[1] - 1)):
            column, lower = half // 2, half % 2
            a, b, c = grid[row, column + lower], grid[row + lower, column + 1], grid[row + 1, column]
            area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
            if not 1e-6 < area < 1e12:
                continue
            left, right = max(min(a[0], b[0], c[0]), 0.0), min(max(a[0], b[0], c[0]), width - 1.0)
            top, bottom = max(min(a[1], b[1], c[1]), 0.0), min(max(a[1], b[1], c[1]), height - 1.0)
            if not (left <= right and top <= bottom):
                continue
            inverse = 1 / area
            for y in range(int(top + 0.999), int(bottom) + 1):
                for x in range(int(left + 0.999), int(right) + 1):
                    q = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) * inverse
                    r = ((y - a[1]) * (b[0] - a[0]) - (x - a[0]) * (b[1] - a[1])) * inverse
                    p = 1 - q - r
                    z = p * a[2] + q * b[2] + r * c[2]
                    if min(p, q, r) < -1e-4 or not z < depth[y, x]:
                        continue
                    u, v = p * a[3] + q * b[3] + r * c[3], p * a[4] + q * b[4] + r * c[4]
                    u, v = min(u, last_u) if u > 0 else 0.0, min(v, last_v) if v > 0 else 0.0
                    i, j = int(v), int(u)
                    for k in range(3):
                        above = texture[i, j, k] * (j + 1 - u) + texture[i, j + 1, k] * (u - j)
                        below = texture[i + 1, j, k] * (j + 1 - u) + texture[i + 1, j + 1, k] * (u - j)
                        light = p * a[5 + k] + q * b[5 + k] + r * c[5 + k]
                        canvas[y, x, k] = int(min((above + (below - above) * (v - i)) * light, 255.0))
                    canvas[y, x, 3] = 255
                    depth[y, x] = z

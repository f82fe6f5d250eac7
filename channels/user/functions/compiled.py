"""A JAX function of one row, run on any number of rows through a few compiled shapes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from channels.arrays import Floats


class Compiled:
    """`row` mapped over a leading axis in float64, in tiles of the given ascending sizes.

    Only executables are kept. A cached trace would pin the user's arrays at float64.
    """

    def __init__(self, row: Callable[..., Any], tiles: Sequence[int]) -> None:
        self.row, self.tiles = row, tiles
        self.executables: dict[tuple[tuple[int, ...], ...], Any] = {}

    def __call__(self, *arrays: Floats) -> list[Floats]:
        """The leaves of the result, each with one entry per row."""
        count = len(arrays[0])
        # A few calls of a small tile cost less than one of a large tile that is mostly padding.
        tile = next((size for size in self.tiles if count <= 4 * size), self.tiles[-1])
        parts = []
        with jax.enable_x64(True):
            for start in range(0, count, tile):
                block = [array[start : start + tile] for array in arrays]
                if (short := tile - len(block[0])) > 0:
                    block = [np.concatenate([rows, rows[-1:].repeat(short, 0)]) for rows in block]
                parts.append(self.executable(block)(*block))
        if len(parts) == 1:
            return [np.array(leaf)[:count] for leaf in parts[0]]
        return [np.concatenate(leaves)[:count] for leaves in zip(*parts, strict=True)]

    def executable(self, block: list[Floats]) -> Any:
        shapes = tuple(rows.shape for rows in block)
        if shapes not in self.executables:
            mapped = jax.vmap(lambda *row: jax.tree.leaves(self.row(*row)))
            abstract = (jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes)
            self.executables[shapes] = jax.jit(mapped).lower(*abstract).compile()
        return self.executables[shapes]

"""A finite channel whose outcomes are sampled data sets, which act as quadrature nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from channels.arrays import Floats, Ints
from channels.backends import dots
from channels.forms.algebra import gram, sum_solver
from channels.forms.form import Solver, System, inverse_root, surprise, unstarved
from channels.sampled.kernels import HOST_BATCH, Job, batches, scaled
from channels.sampled.sampler import Sampler

# Added to the diagonal of a regression on likelihood ratios, as a share of it. Without it the
# coefficients grow until a few data sets far in the tails make up the whole error.
RIDGE = 1e-3
# Steps toward rows that sum to one, and the most that they change a data set's log weight.
CALIBRATIONS, MOST_TILT = 6, 2.0
# Data sets in a batch whose ratios are kept or multiplied out.
BATCH = 256


class Block(NamedTuple):
    """The columns of one tile's data sets, cut down to the rows that reach them."""

    rows: Ints
    values: Floats


class Tiled:
    """Blocks side by side. A row may be a mixture of inputs, whose mean entropy it then has."""

    def __init__(self, blocks: list[Block], entropies: Floats) -> None:
        self.blocks, self.entropies = blocks, entropies
        self.ends = np.cumsum([block.values.shape[1] for block in blocks])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.entropies), int(self.ends[-1])

    def beside(self, values: Floats) -> "zip[tuple[Block, Floats]]":
        """Each block with its part of a vector over the outcomes."""
        return zip(self.blocks, np.split(values, self.ends[:-1]), strict=True)

    def mix(self, weights: Floats) -> Floats:
        return np.concatenate([weights[rows] @ values for rows, values in self.blocks])

    def expect(self, values: Floats) -> Floats:
        means = np.zeros(self.shape[:1] + values.shape[1:])
        for block, part in self.beside(values):
            means[block.rows] += block.values @ part
        return means

    def divergence(self, mixture: Floats) -> Floats:
        return unstarved(self.expect(surprise(mixture)) - self.entropies)

    def newton(self, mixture: Floats, diagonal: Floats) -> Solver:
        return self.system(mixture)(diagonal)

    def system(self, mixture: Floats) -> System:
        assembled = np.zeros(self.shape[:1] * 2)
        for (rows, values), scale in self.beside(inverse_root(mixture)):
            if len(rows):
                assembled[np.ix_(rows, rows)] += gram(values * scale)
        return lambda diagonal: sum_solver(assembled.copy(), diagonal)

    def take(self, kept: Ints) -> "Tiled":
        used = [np.isin(block.rows, kept) for block in self.blocks]
        pairs = zip(self.blocks, used, strict=True)
        blocks = [
            Block(np.searchsorted(kept, rows[own]), values[own]) for (rows, values), own in pairs
        ]
        return Tiled(blocks, self.entropies[kept])

    def tosparse(self) -> scipy.sparse.csr_array:
        parts = []
        for rows, values in self.blocks:
            entries = scipy.sparse.coo_array(values)
            where = rows[entries.row], entries.col
            parts.append(
                scipy.sparse.coo_array((entries.data, where), (self.shape[0], values.shape[1]))
            )
        return scipy.sparse.hstack(parts, format="csr")

    def toarray(self) -> Floats:
        return self.tosparse().toarray()


def ratios(job: Job, expected: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Batches of log r and r = p/m, (data sets, θ), where m has each θ's `expected` data sets.

    Summed over all tiles, r·f estimates the mean of f under each θ without bias.
    """
    for logs, values in map(scaled, batches(job, max(BATCH, HOST_BATCH // job.likelihood.width))):
        mixture = (values @ expected[job.rows])[:, None]
        yield logs - np.log(mixture), values / mixture


def ridge(squares: Floats) -> Floats:
    """From the diagonal of a regression. A row that no data set came near gets a typical ridge."""
    return RIDGE * np.maximum(squares, np.median(squares))


def sampled_form(
    sampler: Sampler, basis: scipy.sparse.csc_array, shares: Floats, size: float
) -> Tiled:
    """The channel whose rows are the mixtures `basis` of the sampler's θ, on `size` data sets.

    Data sets are weighted so that rows sum to one, as they truly do. That takes out most of the
    sampling error, since a divergence is nearly a linear function of the rows.
    """
    sizes, expected = sampler.allot(shares, size)
    masses: list[Block] = []
    terms: list[Block] = []
    for job in sampler.jobs(shares, sizes, "Drawing data sets"):
        part = basis[:, job.rows].tocsr()
        part = part[rows := np.flatnonzero(np.diff(part.indptr))]
        both = [(part @ r.T, part @ (r * logs).T) for logs, r in ratios(job, expected)]
        for blocks, columns in zip((masses, terms), zip(*both, strict=True), strict=True):
            blocks.append(Block(rows, np.hstack(columns)))
    form = Tiled(masses, np.zeros(basis.shape[0]))
    squares = np.zeros(form.shape[0])
    for rows, values in masses:
        squares[rows] += dots(values, values)
    solve, tilt = form.newton(np.ones(form.shape[1]), ridge(squares)), np.zeros(form.shape[1])
    for _ in range(CALIBRATIONS):
        step = form.mix(solve(1 - form.expect(np.exp(tilt))))
        tilt = np.clip(tilt + step, -MOST_TILT, MOST_TILT)
    weights = np.exp(tilt)
    totals = form.expect(weights)
    means = Tiled(terms, form.entropies).expect(weights) + form.expect(weights * tilt)
    for (rows, values), part in form.beside(weights):
        values *= part / totals[rows, None]
    return Tiled(masses, np.log(totals) - means / totals)

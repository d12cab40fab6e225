"""The Laplace likelihood of a logistic model with crossed random intercepts, and its exact gradient.

    logit p = fixed terms + sd_case * u[case] + sd_method * v[method],   u and v standard normal

The curvature in (u, v) is diagonal in the cases, so each solve reduces to a Schur complement on the methods. Every
array has a leading axis of independent fits, which lets a whole grid be fitted in a few large operations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

MAX_MODE_STEPS = 200
LAST_MODE_STEP = 1e-5
"""In logits. Newton's method leaves an error of about its square."""
MAX_LOGIT = 300


class Cells(NamedTuple):
    """Binomial counts on axes (fit, case, slot, method). A slot holds a case's outcomes at one covariate value.

    One case or method may stand for several whose random effects are equal. Its failures are then their mean.
    """

    failures: np.ndarray
    trials: np.ndarray
    case_terms: np.ndarray
    """(fit, case, slot, term). A fixed term is the product of its column here and in `method_terms`."""
    case_weights: np.ndarray
    """(fit, case): how many each stands for."""
    method_terms: np.ndarray
    """(method, term)."""
    method_weights: np.ndarray

    def take(self, fits: np.ndarray) -> Cells:
        if len(fits) == len(self.trials):
            return self
        return Cells._make([*(values[fits] for values in self[:4]), *self[4:]])

    def fixed_logits(self, coefficients: np.ndarray) -> np.ndarray:
        terms = self.case_terms * coefficients[:, None, None]
        return (terms.reshape(-1, terms.shape[-1]) @ self.method_terms.T).reshape(self.trials.shape)

    def totals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum the cells' values for each case and for each method, counting all that the others stand for."""
        pairs = _without_slots(values)
        return pairs @ self.method_weights, np.vecmat(self.case_weights, pairs)


class Laplace:
    """The model at given random effects, with the negative Hessian of the joint density in them."""

    def __init__(self, cells: Cells, fixed: np.ndarray, sds: np.ndarray, modes: np.ndarray) -> None:
        self.cells, self.modes, self.sd_case, self.sd_method = cells, modes, sds[:, :1], sds[:, 1:]
        self.u, self.v = modes[:, : fixed.shape[1]], modes[:, fixed.shape[1] :]
        self.logit = fixed + self._spread(self.u, self.v)
        self.p_success = 1 / (1 + np.exp(np.minimum(self.logit, MAX_LOGIT)))
        expected = cells.trials * (1 - self.p_success)
        self.residual, self.variance = cells.failures - expected, expected * self.p_success

        self.case_variance, self.method_variance = cells.totals(self.variance)
        self.case_diagonal = 1 + self.sd_case**2 * self.case_variance
        self.method_diagonal = 1 + self.sd_method**2 * self.method_variance
        scale = self.sd_case * self.sd_method / self.case_diagonal
        self.coupling = _without_slots(self.variance) * scale[..., None]
        self.schur = (self.coupling * (-cells.case_weights * self.case_diagonal)[..., None]).mT @ self.coupling
        _diagonal(self.schur)[:] += self.method_diagonal / cells.method_weights

    @classmethod
    def at_mode(cls, cells: Cells, parameters: np.ndarray, modes: np.ndarray | None = None) -> Laplace:
        """Find the most likely random effects.

        Args:
            parameters: (fit, term + 2): the coefficients, sd_case and sd_method.
            modes: (fit, case + method): u and then v, from which to start.
        """
        fixed, sds = cells.fixed_logits(parameters[:, :-2]), parameters[:, -2:]
        at = cls(cells, fixed, sds, _guess_modes(cells, fixed, sds) if modes is None else modes)
        for _ in range(MAX_MODE_STEPS):
            by_case, by_method = cells.totals(at.residual)
            du, dv = at._solve(at.sd_case * by_case - at.u, at.sd_method * by_method - at.v)
            change = np.abs(at.sd_case * du).max(axis=1) + np.abs(at.sd_method * dv).max(axis=1) + 1e-300
            # For a logistic likelihood this damping guarantees ascent and keeps Newton's quadratic convergence.
            step = np.concatenate([du, dv], axis=1) * (np.log1p(change) / change)[:, None]
            at = cls(cells, fixed, sds, at.modes + step)
            if change.max() < LAST_MODE_STEP:
                break
        return at

    def log_likelihood(self) -> np.ndarray:
        """Binomial coefficients are left out."""
        cells, weights = self.cells, self.cells.method_weights
        by_case, _ = cells.totals(cells.failures * self.logit + cells.trials * np.log(self.p_success))
        by_case -= (self.u**2 + np.log(self.case_diagonal)) / 2
        log_determinant = np.log(_diagonal(np.linalg.cholesky(self.schur)) ** 2 * weights).sum(axis=1)
        log_determinant += np.log(self.method_diagonal) @ (weights - 1)
        return np.vecdot(cells.case_weights, by_case) - (self.v**2 @ weights + log_determinant) / 2

    def gradient(self) -> np.ndarray:
        """Return (fit, parameter). The log-determinant changes both directly and through the shift of the modes."""
        cells, weights, sd_case, sd_method = self.cells, self.cells.method_weights, self.sd_case, self.sd_method
        inverse = np.linalg.inv(self.schur)
        coupled = self.coupling @ inverse
        var_u = 1 / self.case_diagonal + np.vecdot(coupled, self.coupling)
        var_v = _diagonal(inverse) / weights**2 + (1 - 1 / weights) / self.method_diagonal
        var_logit = self._spread(sd_case * var_u, sd_method * var_v)
        var_logit -= (coupled * (2 * sd_case * sd_method / weights)[:, None])[:, :, None]

        skew = self.variance * (self.p_success - 0.5) * var_logit
        skew_u, skew_v = cells.totals(skew)
        shift_u, shift_v = self._solve(sd_case * skew_u, sd_method * skew_v, inverse)
        by_logit = self.residual - skew + self.variance * self._spread(shift_u, shift_v)

        by_term = by_logit.reshape(-1, len(weights)) @ (cells.method_terms * weights[:, None])
        by_term = _without_slots(by_term.reshape(cells.case_terms.shape) * cells.case_terms)
        (by_u, by_v), (residual_u, residual_v) = cells.totals(by_logit), cells.totals(self.residual)
        cross = np.vecdot(cells.case_weights, np.vecdot(_without_slots(self.variance), coupled))
        case_part = by_u * self.u - residual_u * shift_u - sd_case * self.case_variance * var_u
        method_part = by_v * self.v - residual_v * shift_v - sd_method * self.method_variance * var_v
        by_sd_case = np.vecdot(cells.case_weights, case_part) + sd_method[:, 0] * cross
        by_sd_method = method_part @ weights + sd_case[:, 0] * cross
        return np.column_stack([np.vecmat(cells.case_weights, by_term), by_sd_case, by_sd_method])

    def _spread(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return what the effects add to each cell's logit."""
        return (self.sd_case * u)[:, :, None, None] + (self.sd_method * v)[:, None, None]

    def _solve(
        self, by_case: np.ndarray, by_method: np.ndarray, inverse: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        reduced = by_method - np.vecmat(self.cells.case_weights * by_case, self.coupling)
        v = np.linalg.solve(self.schur, reduced[..., None])[..., 0] if inverse is None else np.matvec(inverse, reduced)
        return by_case / self.case_diagonal - np.matvec(self.coupling, v), v / self.cells.method_weights


def _guess_modes(cells: Cells, fixed: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Shrink each case's own logit towards the fixed one, and leave the methods at zero."""
    failures, trials, logits = (cells.totals(x)[0] for x in (cells.failures, cells.trials, cells.trials * fixed))
    rate = (failures + 0.5) / (trials + 1)
    information = trials * rate * (1 - rate)
    gap = np.log(rate / (1 - rate)) - logits / np.maximum(trials, 1)
    u = sds[:, :1] * information * gap / (1 + sds[:, :1] ** 2 * information)
    return np.pad(u, ((0, 0), (0, fixed.shape[3])))


def _without_slots(values: np.ndarray) -> np.ndarray:
    return values[:, :, 0] if values.shape[2] == 1 else values.sum(axis=2)


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    """Return a view that can be written to."""
    return np.einsum("fmm->fm", matrices)

"""Fits the coefficients in src/devices/cpu/kernels/math.hpp and prints them as C++, lowest power first."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

Array = NDArray[np.float64]

POINTS = 2000
ROUNDS = 400


@dataclass(frozen=True)
class Fit:
    """P(t) / Q(t), near to `function` in relative terms. P(0) and Q(0) = 1 are pinned, so small arguments are exact."""

    name: str
    function: Callable[[float], float]
    at_zero: float
    interval: tuple[float, float]
    numerator_degree: int
    denominator_degree: int = 0


def odd(function: Callable[[float], float]) -> Callable[[float], float]:
    """The g for which function(x) = x g(x^2)."""
    return lambda square: function(math.sqrt(square)) / math.sqrt(square)


HALF_LN2 = 0.347
QUARTER_PI = 0.795  # with room for a quadrant that was rounded the other way

FITS = [
    Fit("exp", math.exp, 1, (-HALF_LN2, HALF_LN2), 5),
    Fit("exp2", lambda r: 2**r, 1, (-0.5, 0.5), 5),
    Fit("expm1", lambda r: math.expm1(r) / r, 1, (-HALF_LN2, HALF_LN2), 5),
    Fit("log", lambda f: math.log1p(f) / f, 1, (math.sqrt(0.5) - 1, math.sqrt(2) - 1), 8),
    Fit("tanh", odd(math.tanh), 1, (0, 9**2), 4, 4),
    Fit("sigmoid", odd(lambda r: math.tanh(r / 2)), 0.5, (0, HALF_LN2**2), 1, 1),
    Fit("erf", odd(math.erf), 2 / math.sqrt(math.pi), (0, 15), 5, 5),
    Fit("erfc", lambda x: math.erfc(x) * math.exp(x * x), 1, (0, 9.5), 4, 5),
    Fit("gelu", lambda x: math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2), 0.5, (0, 13.2), 3, 4),
    Fit("softplus", lambda u: math.log1p(u) / u, 1, (0, 1), 3, 3),
    Fit("sin", odd(math.sin), 1, (0, QUARTER_PI**2), 3),
    Fit("cos", lambda square: math.cos(math.sqrt(square)), 1, (0, QUARTER_PI**2), 3),
]


def solve(fit: Fit) -> tuple[float, Array, Array]:
    """The largest relative error, P and Q. Lawson's reweighting drives least squares towards the minimax fit."""
    low, high = fit.interval
    t = low + (high - low) * np.sin((np.arange(POINTS) + 0.5) * np.pi / (2 * POINTS)) ** 2
    exact = np.array([fit.function(point) for point in t])
    # P - exact Q = 0 is linear in the coefficients; dividing it by the last round's exact Q makes it relative.
    columns = np.column_stack(
        [t**power for power in range(1, fit.numerator_degree + 1)]
        + [-exact * t**power for power in range(1, fit.denominator_degree + 1)]
    )
    weights = np.ones(POINTS)
    q = np.ones(1)
    for _ in range(ROUNDS):
        row_scale = np.sqrt(weights) / (exact * polynomial.polyval(t, q))
        system = columns * row_scale[:, None]
        norms = np.linalg.norm(system, axis=0)
        solution = np.linalg.lstsq(system / norms, (exact - fit.at_zero) * row_scale)[0] / norms
        p = np.append(fit.at_zero, solution[: fit.numerator_degree])
        q = np.append(1.0, solution[fit.numerator_degree :])
        error = np.abs(polynomial.polyval(t, p) / polynomial.polyval(t, q) / exact - 1)
        weights *= np.sqrt(error / error.max())
        weights /= weights.max()
    return float(error.max()), p, q


def literals(coefficients: Array) -> str:
    return ", ".join(f"{np.float32(value)!s}f" for value in coefficients)


def main() -> None:
    for fit in FITS:
        error, p, q = solve(fit)
        print(f"// {fit.name}: relative error {error:.1e} before rounding\n{literals(p)}")
        if fit.denominator_degree:
            print(literals(q))


if __name__ == "__main__":
    main()

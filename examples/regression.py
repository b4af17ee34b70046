"""The world and the fits of `regression.toml`. Coefficients are pandas Series, so they are matched by name."""

import numpy as np
import pandas as pd


def trial(rng: np.random.Generator, n: int, confounding: float) -> tuple[tuple, pd.Series]:
    """The older get a higher dose: `confounding` is the correlation of the two. The truth has no intercept."""
    age, chance, noise = rng.standard_normal((3, n))
    dose = confounding * age + np.sqrt(1 - confounding**2) * chance
    return (dose, age, 2 + 1.0 * dose - 0.5 * age + noise), pd.Series({"dose": 1.0, "age": -0.5})


def fit(y: np.ndarray, **terms: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Least squares with an intercept: the coefficients, and their standard errors."""
    design, names = np.column_stack([np.ones(len(y)), *terms.values()]), ["intercept", *terms]
    inverse = np.linalg.inv(design.T @ design)
    coefficients = inverse @ design.T @ y
    variance = np.sum((y - design @ coefficients) ** 2) / (len(y) - len(names))
    return pd.Series(coefficients, names), pd.Series(np.sqrt(variance * inverse.diagonal()), names)


def joint(data: tuple) -> dict:
    dose, age, y = data
    coefficients, se = fit(y, dose=dose, age=age)
    return {"decision": coefficients, "se": se, "df": len(y) - 3}


def one_by_one(data: tuple) -> dict:
    """Each coefficient from a regression of its own, which leaves the other term out."""
    dose, age, y = data
    (of_dose, se_of_dose), (of_age, se_of_age) = fit(y, dose=dose), fit(y, age=age)
    coefficients = pd.Series({"dose": of_dose["dose"], "age": of_age["age"]})
    se = pd.Series({"dose": se_of_dose["dose"], "age": se_of_age["age"]})
    return {"decision": coefficients, "se": se, "df": len(y) - 2}

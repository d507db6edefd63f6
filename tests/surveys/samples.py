"""A stratified sample of schools, and replicate weights for it."""

import numpy as np
import pandas as pd
from scipy.linalg import hadamard


def pupils(schools_in_zones=(2,) * 15, size=16, seed=0):
    """Schools are numbered within their zones, and the able have lower weights."""
    rng, zone = (
        np.random.default_rng(seed),
        np.repeat(range(len(schools_in_zones)), schools_in_zones),
    )
    number = np.concatenate([np.arange(count) for count in schools_in_zones])
    school = np.arange(len(zone)).repeat(size)
    data = pd.DataFrame({"zone": zone[school], "school": number[school]})
    data["x"] = rng.normal(size=len(zone))[school] + rng.normal(size=len(data))
    data["girl"] = rng.integers(0, 2, len(data))
    theta = 0.08 * data["zone"] + 0.3 * data["x"] + 0.4 * rng.normal(size=len(zone))[school]
    data["theta"] = theta + 0.3 * data["girl"] + 0.7 * rng.normal(size=len(data)) - 0.7
    data["weight"] = rng.uniform(10, 30, len(data)) * np.exp(-0.3 * data["theta"])
    for j in range(3):
        data[f"y{j}"] = data["theta"] + 0.5 * rng.normal(size=len(data))
    for j in range(6):
        data[f"q{j}"] = np.digitize(1.4 * data["theta"] + rng.logistic(size=len(data)), [-1, 1])
    return data


def fay(data, share=0.5):
    signs = hadamard(16)[1 + data["zone"]] * (2 * data[["school"]].to_numpy() - 1)
    return pd.DataFrame(1 + (1 - share) * signs).mul(data["weight"], axis=0)


def paired_jackknife(data):
    """As in TIMSS up to 2011: one school of a zone is doubled, and the other left out."""
    moves = pd.get_dummies(data["zone"]).mul(2 * data["school"] - 1, axis=0)
    return (1 + moves).mul(data["weight"], axis=0)


def jackknife(data):
    """Each school is left out in turn, and the rest of its zone makes up for it."""
    columns, sizes = [], data.groupby("zone")["school"].nunique()
    for zone, school in data[["zone", "school"]].drop_duplicates().to_numpy():
        factors = (data["school"] != school) * sizes[zone] / (sizes[zone] - 1)
        columns.append(factors.where(data["zone"] == zone, 1) * data["weight"])
    return pd.concat(columns, axis=1)

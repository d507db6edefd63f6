import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from latentscore import MNLFA, MixedPCM, MultidimPCM, simulate


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="package")
def pooled():
    """Binary answers, with age in years and a site in words."""
    sample = simulate.pooled_studies(n=1000, n_items=6, random_state=0)
    site = np.where(sample.covariates["study"] > 0, "south", "north")
    return sample.X, pd.DataFrame({"age": sample.covariates["age"] + 13, "site": site})


@pytest.fixture(scope="package")
def with_dif(pooled):
    return MNLFA(variance=".", dif={"item2": "age + site", "item3": "site"}, scale="reference").fit(
        *pooled
    )


@pytest.fixture(scope="package")
def ratings():
    """Answers from 1 to 4; item1 is worded the other way."""
    X = simulate.response_styles(600, 8, "classes", random_state=0).X + 1
    return X.assign(item1=5 - X["item1"])


@pytest.fixture(scope="package")
def with_style(ratings):
    return MultidimPCM(styles=["ers"], reverse=["item1"]).fit(ratings)


@pytest.fixture(scope="package")
def with_classes(ratings):
    age = pd.DataFrame({"age": np.random.default_rng(0).uniform(20, 60, len(ratings))})
    model = MixedPCM(n_init=4, reverse=["item1"], membership="age")
    return model.fit(ratings, covariates=age)

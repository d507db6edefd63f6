"""scikit-learn's own checks, on the data that they make up."""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL


class MNLFAWithoutOutcome(MNLFA):
    """Most checks pass a 1-D outcome where MNLFA takes covariates, which it must refuse."""

    def fit(self, X, y=None, sample_weight=None, covariates=None):
        return super().fit(X, covariates, sample_weight=sample_weight)

    def score(self, X, y=None):
        return super().score(X)


# Each check that must fail, under the reason and a part of the refusal that it must end in.
FOR_ALL = {
    ("its X is continuous, which is no answer", "InputError"): [
        "check_sample_weight_equivalence_on_dense_data"
    ],
    ("it wants scikit-learn's own wording of the error", "no items"): [
        "check_estimators_empty_data_messages"
    ],
}
EXPECTED_FAILURES = {
    TwoPL: {
        ("its X has more than two categories", "binary items have 2"): [
            "check_dict_unchanged",
            "check_dont_overwrite_parameters",
            "check_estimators_dtypes",
            "check_estimators_fit_returns_self",
            "check_estimators_overwrite_params",
            "check_f_contiguous_array_estimator",
            "check_fit2d_1feature",
            "check_fit2d_predict1d",
            "check_fit_check_is_fitted",
            "check_fit_idempotent",
            "check_methods_sample_order_invariance",
            "check_methods_subset_invariance",
            "check_n_features_in",
            "check_n_features_in_after_fitting",
            "check_positive_only_tag_during_fit",
            "check_readonly_memmap_input",
            "check_sample_weights_not_an_array",
            "check_sample_weights_not_overwritten",
            "check_sample_weights_pandas_series",
            "check_sample_weights_shape",
            "check_transformer_data_not_an_array",
            "check_transformer_general",
            "check_transformer_preserve_dtypes",
        ]
    },
    MixedPCM: {
        ("its X has fewer patterns than two classes have parameters", "NotIdentifiedError"): [
            "check_estimators_pickle",
            "check_fit_score_takes_y",
            "check_pipeline_consistency",
            "check_sample_weights_list",
            "check_sample_weights_not_an_array",
            "check_sample_weights_not_overwritten",
            "check_sample_weights_pandas_series",
            "check_sample_weights_shape",
            "check_transformer_n_iter",
        ]
    },
    MNLFAWithoutOutcome: {
        ("its X has two columns, and free loadings need three", "NotIdentifiedError"): [
            "check_estimators_fit_returns_self",
            "check_estimators_overwrite_params",
            "check_fit_check_is_fitted",
            "check_fit_idempotent",
            "check_n_features_in",
            "check_readonly_memmap_input",
            "check_sample_weights_not_an_array",
            "check_sample_weights_not_overwritten",
            "check_sample_weights_pandas_series",
            "check_sample_weights_shape",
        ]
    },
}


def cases():
    estimators = [
        TwoPL(),
        PartialCredit(),
        MultidimPCM(),
        MixedPCM(n_init=1),
        MNLFAWithoutOutcome(),
    ]
    for estimator in estimators:
        groups = FOR_ALL | EXPECTED_FAILURES.get(type(estimator), {})
        expected = {name: cause for cause, names in groups.items() for name in names}
        for instance, check in estimator_checks_generator(estimator.set_params(max_iter=20)):
            name = getattr(check, "func", check).__name__
            label = f"{type(estimator).__name__}-{name}"
            yield pytest.param(instance, check, expected.get(name), id=label)


@pytest.mark.parametrize(("estimator", "check", "cause"), list(cases()))
def test_estimator_checks(estimator, check, cause):
    if cause is None:
        check(estimator)
        return
    reason, refusal = cause
    with pytest.raises((ValueError, AssertionError)) as caught:
        check(estimator)
    error = caught.value
    assert refusal in f"{error!r} {error.__cause__!r} {error.__context__!r}"
    pytest.xfail(reason)

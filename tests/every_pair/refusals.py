"""The calls that have no meaning for a model, and the reasons that they give."""

from every_pair.subjects import MODELS

ALL = set(MODELS)
RASCH = {"PartialCredit", "RatingScale"}
STYLES = {"MultidimPCM", "IRTree"}
FACTORS = {"Bifactor", "testlets", "ExploratoryFactors", "factors"}
NOT_ONE_SCALE = STYLES | FACTORS | {"MixedPCM"}
WITH_DIF = {"MNLFA", "4pl", "numbers", "factors", "random", "flexible", "survey"}
WITHOUT_COVARIATES = ALL - WITH_DIF - {"MultidimPCM", "MixedPCM"}
DIF_WITHOUT_PEOPLE = {f"{form} {model}" for form in ("loaded", "bank") for model in WITH_DIF}

# The calls, the models or forms that they refuse, and part of the message. The first match counts.
# fmt: off
REFUSALS = [
    ("adaptive.Test adaptive.simulate linking.link linking.equate metrics.classification_accuracy",
        NOT_ONE_SCALE, "needs a model with one dimension and no latent classes"),
    ("metrics.thurstonian_thresholds", NOT_ONE_SCALE, "one trait and no classes"),
    ("metrics.thurstonian_thresholds", {"ThreePL", "4pl", "NominalResponse", "numbers", "survey"},
        "are given for the item types"),
    ("metrics.omega", STYLES | {"MixedPCM", "NominalResponse"},
        "no response styles, latent classes or nominal items"),
    ("score.wle score.ml", {"testlets"}, "only the prior tells the factors apart"),

    ("score.sum_score_table metrics.s_x2", {"numbers"}, "needs items with categories"),
    ("plot.category_curves", {"numbers"}, "has no categories"),
    ("plot.person_item_map", {"numbers", "NominalResponse"}, "no ordered categories"),
    ("plot.person_item_map", {"IRTree"}, "nodes in place of thresholds"),

    ("metrics.dif_tests", WITHOUT_COVARIATES | {"MixedPCM"},
        "with covariates and without latent classes"),
    ("metrics.dif_summary", WITHOUT_COVARIATES, "needs a model with covariates"),
    ("metrics.wabc plot.impact", WITHOUT_COVARIATES, "not a covariate of the model"),
    ("plot.dif_effects", ALL - WITH_DIF, "has no DIF effects"),
    ("metrics.group_means", {"MixedPCM"}, "depends on how they are linked"),

    ("metrics.class_quality plot.class_profiles", ALL - {"MixedPCM"}, "has no latent classes"),
    ("random_effects score.change metrics.intraclass_correlation plot.trajectories",
        ALL - {"random"}, "needs a model with random effects"),
    ("metrics.facet_measures metrics.separation plot.facet_map", ALL - RASCH, "in a Rasch model"),
    ("difficulty_effects", {"PartialCredit"}, "no difficulty formula"),

    ("metrics.dif_tests metrics.group_means", {"loaded", "bank"}, "holds no people"),
    ("score.sum_score_table", DIF_WITHOUT_PEOPLE, "no people in memory"),
    ("metrics.compare", {"bank"}, "no fit to compare"),
]
# fmt: on


def reason(call, model, form=None):
    for calls, refused, message in REFUSALS:
        if call in calls.split() and {model, form, f"{form} {model}"} & refused:
            return message
    return None

"""Slow, obvious likelihoods and scores from a table of parameters. Nothing here is the package's.

Answers are numbers whose differences are the categories' scores, with NaN for none. A term is "1",
a numeric column of the covariates, or a product of those written "a:b".
"""

import copy
from itertools import product

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.linalg import null_space, orth
from scipy.special import expit, gammaln, logit
from scipy.stats import nbinom


class Reference:
    """One model and some people. `styles` maps a dimension to {answer: weight}."""

    def __init__(self, table, X, covariates=None, styles=None, n_points=None):
        self.table, self.values = table, table["estimate"].to_numpy(float, copy=True)
        self.is_logit = table["kind"].isin(["guessing", "upper"]).to_numpy()
        self.values[self.is_logit] = logit(self.values[self.is_logit])
        self.rows = [
            {"class": 0} | {name: None if pd.isna(v) else v for name, v in row.items()}
            for row in table.to_dict("records")
        ]
        self.styles, self.weights = styles or {}, 1.0
        self.items = {row["item"]: row for row in self.rows if row["item"] is not None}
        self.dimensions = list(dict.fromkeys(table.loc[table["kind"] == "mean", "dimension"]))
        self.has_shape = (table["kind"] == "shape").any()
        self.n_classes = 1 + max(row["class"] for row in self.rows)
        self.n_points = n_points or {1: 241, 2: 61, 3: 29, 4: 27}[len(self.dimensions)]
        self.answers = {item: X[item].to_numpy(float) for item in self.items}
        # From the bottom of the trait to its top.
        self.categories = {
            item: sorted(set(X[item].dropna()), reverse=bool(row["reversed"]))
            for item, row in self.items.items()
        }
        self.terms = {"1": np.ones(len(X))}
        for term in set(table["term"]) - {"1"}:
            self.terms[term] = covariates[term.split(":")].to_numpy(float).prod(axis=1)
        terms = np.transpose(list(self.terms.values()))
        self.patterns = np.unique(terms, return_inverse=True, axis=0)[1].ravel()
        self.effects, self.holds_z = {}, False
        for number, row in enumerate(self.rows):
            key = (row["kind"], row["class"], row["item"], row["dimension"], row["category"])
            self.effects.setdefault(key, []).append((number, row["term"]))

    def __len__(self):
        return len(self.terms["1"])

    def at(self, values):
        other = copy.copy(self)
        other.values = values
        return other

    def in_z(self):
        """The same model, with Fisher's z of partial correlations and the logs of dispersions."""
        other = self.at(self.values.copy())
        other.holds_z = True
        is_dispersion = (self.table["kind"] == "dispersion").to_numpy()
        other.values[is_dispersion] = np.log(self.values[is_dispersion])
        for i, j in zip(*np.triu_indices(len(self.dimensions), 1), strict=True):
            key = ("correlation", 0, None, f"{self.dimensions[i]},{self.dimensions[j]}", None)
            other.values[self.effects[key][0][0]] = self._baseline_z(i, j, 0)
        return other

    def _baseline_z(self, i, j, c):
        names = self.dimensions

        def stated(a, b):
            return self.value("correlation", c, None, f"{names[min(a, b)]},{names[max(a, b)]}")[0]

        if self.holds_z:
            return stated(i, j)
        block = [*range(i + 1), j]
        precision = np.linalg.inv([[stated(a, b) if a != b else 1 for a in block] for b in block])
        return np.arctanh(-precision[-2, -1] / np.sqrt(precision[-2, -2] * precision[-1, -1]))

    def people(self, rows):
        other = copy.copy(self)
        other.answers = {item: own[rows] for item, own in self.answers.items()}
        other.terms = {term: own[rows] for term, own in self.terms.items()}
        other.patterns = self.patterns[rows]
        return other

    def _kinds(self):
        """The first person with each pattern of covariates, and everyone's place among those."""
        return np.unique(self.patterns, return_index=True, return_inverse=True)[1:]

    def value(self, kind, c=0, item=None, dimension=None, category=None):
        """A quantity of the model for each person."""
        total = np.zeros(len(self))
        for number, term in self.effects.get((kind, c, item, dimension, category), []):
            total += self.values[number] * self.terms[term]
        return total

    def class_priors(self):
        return softmax([self.value("membership", c) for c in range(self.n_classes)], axis=0).T

    def prior(self, c=0):
        """Each person's mean and covariance; correlations unwind as in a C-vine."""
        names, size = self.dimensions, len(self.dimensions)
        mean = np.column_stack([self.value("mean", c, None, d) for d in names])
        sd = np.exp(np.column_stack([self.value("log_variance", c, None, d) for d in names]) / 2)
        correlation = np.tile(np.eye(size), (len(self), 1, 1))

        def partial(i, j):
            # The table gives plain correlations at covariates of 0, and effects on the partials' z.
            kind = "partial_correlation_z" if i else "correlation_z"
            return np.tanh(
                self._baseline_z(i, j, c) + self.value(kind, c, None, f"{names[i]},{names[j]}")
            )

        for j in range(size):
            for i in range(j):
                r = partial(i, j)
                for k in reversed(range(i)):
                    a, b = partial(k, i), partial(k, j)
                    r = r * np.sqrt((1 - a**2) * (1 - b**2)) + a * b
                correlation[:, i, j] = correlation[:, j, i] = r
        return mean, correlation * sd[:, :, None] * sd[:, None, :]

    def probabilities(self, item, theta, c=0):
        """(categories, people, nodes), for `theta` of shape (people, nodes, dimensions)."""
        lowest, *others = self.categories[item]
        shift = self.value("intercept", c, item)[:, None]
        intercepts = [self.value("intercept", c, item, None, k)[:, None] for k in others]
        slopes = self._loaded(item, theta, c)
        zero = np.zeros(theta.shape[:2])
        if (item_type := self.items[item]["item_type"]) == "nominal":
            return softmax([self._option(item, k, theta, c) for k in self.categories[item]], axis=0)
        if item_type in ("graded", "sequential", "3pl", "4pl"):
            above = np.array([expit(own + shift + sum(slopes.values())) for own in intercepts])
            if item_type == "sequential":
                above = above.cumprod(axis=0)
            elif item_type != "graded":
                floor, ceiling = (
                    expit(self.value(kind, c, item)[0]) for kind in ("guessing", "upper")
                )
                above = floor + ((ceiling if item_type == "4pl" else 1) - floor) * above
            return -np.diff([zero + 1, *above, zero], axis=0)
        logits = [zero]
        for k, own in zip(others, intercepts, strict=True):
            total = own + abs(k - lowest) * shift
            for d, slope in slopes.items():
                style = self.styles.get(d)
                total = total + slope * (style[k] - style[lowest] if style else abs(k - lowest))
            logits.append(total)
        return softmax(logits, axis=0)

    def _option(self, item, k, theta, c):
        slopes = [self.value("loading", c, item, d, k) for d in self.dimensions]
        intercept = self.value("intercept", c, item, None, k)
        return intercept[:, None] + np.einsum("dn,nqd->nq", slopes, theta)

    def _loaded(self, item, theta, c):
        return {
            d: self.value("loading", c, item, d)[:, None] * theta[..., axis]
            for axis, d in enumerate(self.dimensions)
            if ("loading", c, item, d, None) in self.effects
        }

    def log_density(self, item, answers, theta, c=0, who=slice(None)):
        """(answers, nodes); 0 where there is no answer. `who` picks a person for each answer."""
        y, item_type = answers[:, None], self.items[item]["item_type"]
        if item_type in ("normal", "count", "negative_binomial"):
            eta = self.value("intercept", c, item)[:, None]
            eta = (eta + sum(self._loaded(item, theta, c).values()))[who]
            if item_type == "count":
                result = y * eta - np.exp(eta) - gammaln(y + 1)
            elif item_type == "negative_binomial":
                stated = self.value("dispersion", c, item)[who, None]
                size = np.exp(-stated) if self.holds_z else 1 / stated
                result = nbinom.logpmf(y, size, size / (size + np.exp(eta)))
            else:
                variance = np.exp(self.value("log_residual_variance", c, item))[who, None]
                result = -((y - eta) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
        else:
            chosen, people = (y == self.categories[item]).argmax(axis=1), np.arange(len(self))[who]
            result = np.log(self.probabilities(item, theta, c)[chosen, people] + 1e-300)
        return np.where(np.isnan(y), 0.0, result)

    def log_likelihood(self, theta, c=0):
        return sum(self.log_density(item, y, theta, c) for item, y in self.answers.items())

    def log_shape(self, z):
        """The log density of standardised points, up to a constant."""
        if not self.has_shape:
            return -(z**2).sum(axis=1) / 2
        logits, means, log_sds = (
            np.array(
                [
                    0,
                    *(
                        self.value("shape", 0, None, self.dimensions[0], f"{n} {k}")[0]
                        for k in "23"
                    ),
                ]
            )
            for n in ("logit", "mean", "log_sd")
        )
        shares, sds = softmax(logits), np.exp(log_sds)
        centre = shares @ means
        raw = centre + z * np.sqrt(shares @ ((means - centre) ** 2 + sds**2))
        return np.log(np.exp(-(((raw - means) / sds) ** 2) / 2) @ (shares / sds) + 1e-300)

    def _joint(self, c):
        """An even grid over each person's prior, and log P(class, node, answers) on it."""
        reach = 9 if len(self.dimensions) == 1 else 6.5
        axis = np.linspace(-reach, reach, self.n_points)
        z = np.stack(np.meshgrid(*[axis] * len(self.dimensions)), -1)
        z = z.reshape(-1, len(self.dimensions))
        z = z[(z**2).sum(axis=1) <= reach**2]
        log_weights = self.log_shape(z)
        log_weights -= logsumexp(log_weights, axis=0)
        firsts, who = self._kinds()
        few = self.people(firsts)
        mean, covariance = few.prior(c)
        theta = mean[:, None] + z @ np.linalg.cholesky(covariance).transpose(0, 2, 1)
        joint = (np.log(few.class_priors()[:, [c]]) + log_weights)[who]
        for item, y in self.answers.items():
            joint += few.log_density(item, y, theta, c, who)
        return theta[who], joint

    def _by_class(self):
        return np.column_stack([logsumexp(self._joint(c)[1], 1) for c in range(self.n_classes)])

    def marginal(self):
        """Each person's marginal log-likelihood."""
        return logsumexp(self._by_class(), axis=1)

    def class_posteriors(self):
        return softmax(self._by_class(), axis=1)

    def scores(self, method):
        """Estimates and standard errors, each (people, dimensions), averaged over classes."""
        found = [self.scores_in_class(method, c) for c in range(self.n_classes)]
        if self.n_classes == 1:
            return found[0]
        estimates, errors = map(np.array, zip(*found, strict=True))
        shares = self.class_posteriors().T[:, :, None]
        mean = (shares * estimates).sum(axis=0)
        return mean, np.sqrt((shares * (errors**2 + (estimates - mean) ** 2)).sum(axis=0))

    def scores_in_class(self, method, c):
        if method == "eap":
            theta, joint = self._joint(c)
            weights = softmax(joint, axis=1)[:, :, None]
            mean = (weights * theta).sum(axis=1)
            return mean, np.sqrt((weights * (theta - mean[:, None]) ** 2).sum(axis=1))
        found = [self.people([i])._mode(method, c) for i in range(len(self))]
        return tuple(map(np.array, zip(*found, strict=True)))

    def _mode(self, method, c):
        (mean,), (covariance,) = self.prior(c)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))

        def height(points, prior=method == "map"):
            shape = self.log_shape((points - mean) @ whitener.T)
            return self.log_likelihood(points[None], c)[0] + prior * shape

        def equation(theta):
            gradient = _local(height, theta)[1]
            if method == "wle":
                (information,), (bias,) = self._fisher(theta[None], c)
                gradient = gradient + np.einsum("ij,ijk->k", np.linalg.inv(information), bias) / 2
            return gradient

        start = optimize.minimize(
            lambda theta: _local(lambda points: -height(points, True), theta)[:2], mean, jac=True
        ).x
        if method == "wle" and len(mean) == 1:  # the weighted likelihood can have several peaks
            grid = start + np.linspace(-3, 3, 25)[:, None]
            weights = np.log(self._fisher(grid, c)[0].ravel()) / 2
            start = grid[np.argmax(height(grid) + weights)]
        theta = optimize.root(equation, start, options={"eps": 1e-8, "factor": 1}).x
        assert np.abs(equation(theta)).max() < 1e-4, "the reference found no root"
        curvature = -_local(height, theta)[2]
        if method == "wle":
            (curvature,), _ = self._fisher(theta[None], c)
        return theta, np.sqrt(np.diag(np.linalg.inv(curvature)))

    def _fisher(self, thetas, c):
        """One person's Σ P′P′/P and Σ P″P′/P at each θ, over every possible answer (Warm, 1989)."""
        information = bias = 0.0
        for item, (answer,) in self.answers.items():
            if np.isnan(answer):
                continue
            possible, width = np.array(self.categories[item]), 1.0
            if self.items[item]["item_type"] == "count":
                possible = np.arange(200.0)
            elif self.items[item]["item_type"] == "negative_binomial":
                possible = np.arange(600.0)
            elif self.items[item]["item_type"] == "normal":
                possible, width = answer + np.arange(-100, 101) * 0.15, 0.15

            def chances(moves, item=item, possible=possible):
                points = (moves[:, None] + thetas).reshape(1, -1, thetas.shape[1])
                logs = self.log_density(item, possible, points, c)
                return np.exp(logs).T.reshape(len(moves), len(thetas), len(possible))

            p, first, second = _local(chances, np.zeros(thetas.shape[1]))
            information += width * np.einsum("ita,jta->tij", first, first / (p + 1e-200))
            bias += width * np.einsum("ijta,kta->tijk", second, first / (p + 1e-200))
        return information, bias

    def population(self):
        """The classes' shares, and the mean and variance of θ in each, over these people."""
        priors, means, variances = self.class_priors() * np.reshape(self.weights, (-1, 1)), [], []
        for c in range(self.n_classes):
            mean, covariance = self.prior(c)
            means.append(np.average(mean, 0, priors[:, c]))
            spread = np.einsum("nii->ni", covariance) + (mean - means[-1]) ** 2
            variances.append(np.average(spread, 0, priors[:, c]))
        return priors.sum(axis=0) / priors.sum(), np.array(means), np.array(variances)

    def locations(self, c):
        """The mean of each partial credit item's thresholds."""
        return np.array(
            [
                -self.value("intercept", c, item, None, own[-1])[0] / abs(own[-1] - own[0])
                for item, own in self.categories.items()
            ]
        )

    def midpoint(self, c):
        """Where the expected total is half of the highest."""
        one = self.people([0])

        def excess(theta):
            total = 0.0
            for item, own in self.categories.items():
                points = np.abs(np.array(own) - own[0])
                chances = one.probabilities(item, np.full((1, 1, 1), theta), c)[:, 0, 0]
                total += chances @ points - points[-1] / 2
            return total

        return optimize.brentq(excess, -20, 20, xtol=1e-13)

    def derivatives(self, directions, weights=1.0, step=1e-3):
        """People's gradients, and minus the Hessian of their weighted sum, along `directions`."""

        def marginals(points):
            return np.array([self.at(self.values + directions @ x).marginal() for x in points])

        _, gradients, hessians = _local(marginals, np.zeros(directions.shape[1]), step)
        return gradients.T, -(hessians * weights).sum(axis=-1)

    def standard_errors(self, constraints, weights=None, clusters=None):
        """Errors of estimates that satisfy `constraints(reference) = 0` (Aitchison & Silvey, 1958).

        With weights or clusters they are sandwich errors. A constraint on the sample's moments
        moves with the people who were drawn.
        """
        size = len(self.values)
        jacobian = [
            constraints(self.at(self.values + step)) - constraints(self.at(self.values - step))
            for step in 1e-5 * np.eye(size)
        ]
        jacobian = np.transpose(jacobian) / 2e-5
        along = null_space(jacobian, rcond=1e-7)
        w = np.ones(len(self)) if weights is None else np.asarray(weights)
        # Each person's pull on the constraints, and the step across them that makes up for it.
        across = -self._pulls(constraints, w) @ np.linalg.pinv(jacobian, 1e-7).T
        others = orth(across.T, 1e-5) if np.abs(across).max() > 1e-7 else along[:, :0]
        gradients, information = self.derivatives(np.hstack([along, others]), w)
        k = along.shape[1]
        following = np.linalg.solve(information[:k, :k], along.T)
        by_scores = gradients[:, :k] @ following
        by_moments = across - across @ others @ information[k:, :k] @ following
        if weights is None and clusters is None:
            covariance = along @ following + len(self) * np.cov(by_moments.T)
        else:
            labels = np.arange(len(self)) if clusters is None else np.asarray(clusters)
            sums = pd.DataFrame((by_scores + by_moments) * w[:, None]).groupby(labels).sum()
            covariance = len(sums) * np.cov(sums.to_numpy().T)
        return np.sqrt(np.abs(np.diag(covariance)))

    def _pulls(self, constraints, weights):
        """How each person's weight moves the constraints."""
        firsts, pattern = self._kinds()

        def at(step, person):
            other = copy.copy(self)
            other.weights = weights + step * (np.arange(len(self)) == person)
            return constraints(other)

        return np.array([(at(0.01, i) - at(-0.01, i)) / 0.02 for i in firsts])[pattern]


# These two are several times as quick as scipy's.


def logsumexp(logs, axis):
    top = logs.max(axis, keepdims=True)
    return top.squeeze(axis) + np.log(np.exp(logs - top).sum(axis))


def softmax(logs, axis=0):
    logs = np.asarray(logs)
    odds = np.exp(logs - logs.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def _local(function, x, step=1e-3):
    """The value, gradient and Hessian by central differences; `function` takes rows of points."""
    size, steps = len(x), step * np.eye(len(x))
    pairs = [(i, j) for i, j in product(range(size), repeat=2) if j < i]
    moves = np.array([*steps, *(steps[i] + steps[j] for i, j in pairs)])
    heights = function(np.vstack([x, x + moves, x - moves]))
    centre, up, down = heights[0], heights[1 : 1 + len(moves)], heights[1 + len(moves) :]
    bends = (up + down - 2 * centre) / step**2
    hessian = np.zeros((size, size, *np.shape(centre)))
    hessian[range(size), range(size)] = bends[:size]
    for bend, (i, j) in zip(bends[size:], pairs, strict=True):
        hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
    return centre, (up - down)[:size] / (2 * step), hessian

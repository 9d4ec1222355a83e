import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stablelearn._prototypes.calibration import Calibration
from stablelearn._prototypes.codebook import DiagonalCodebook, MatrixCodebook
from stablelearn._prototypes.kernel import (
    Axes,
    DiagonalMetric,
    Ends,
    MatrixMetric,
    Rates,
    minima_by_runs,
    padded,
    present,
)


def literal_minima(x, cost, group):
    partners = [[k for k in range(len(x)) if group[k] != g and not np.isnan(x[k])] for g in group]
    return [min(((x[j] - x[k]) ** 2 + cost[k] for k in ks), default=np.inf) for j, ks in enumerate(partners)]


def literal_pass(X, y, group, prototypes, labels, relevances, prototype_rate, relevance_rate, alpha):
    for x, label in zip(X, y, strict=True):
        known = ~np.isnan(x)
        winner = np.argmin(np.nansum(relevances * (x - prototypes) ** 2, axis=1))
        phi = 1 if labels[winner] == label else -1
        prototypes[winner, known] += (phi * prototype_rate * relevances * (x - prototypes[winner]))[known]
        d = (x - prototypes[winner]) ** 2
        partner = np.nan_to_num(literal_minima(x, -phi * d, group), posinf=0)
        moved = np.maximum(relevances + relevance_rate * (-phi * d + alpha * partner), 0)[known]
        if moved.sum() > 0:
            relevances[known] = moved / moved.sum() * relevances[known].sum()


cells = st.sampled_from([-1.0, -0.0, 0.0, 0.5, 1.0]) | st.floats(-50, 50)


def check_runs(x, cost, group, length):
    gaps = np.full(-len(x) % 16, np.nan)
    axes = Axes(np.r_[x, gaps], np.r_[cost, gaps], padded(group.astype(np.int32)))
    ends, out = Ends.of(64 * 60, float)._replace(length=length), np.empty(len(axes.x))
    minima_by_runs(axes, len(x), ends, out)
    np.testing.assert_allclose(out[: len(x)], literal_minima(x, cost, group), atol=1e-9)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(cells, cells, st.integers(0, 4)), min_size=1, max_size=50), st.integers(1, 9))
def test_minima_by_runs_equal_a_double_loop(parabolas, length):
    check_runs(*map(np.array, zip(*sorted(parabolas, key=lambda row: row[0]), strict=True)), length)


@pytest.mark.parametrize("n_groups", [2, 10, 200])
@pytest.mark.parametrize("phi", [1, -1])
def test_runs_find_a_far_partner_where_the_near_ones_share_a_group(phi, n_groups):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=200)).round(1)
    check_runs(x, -phi * (x - rng.normal(size=200) / 4) ** 2, np.sort(rng.integers(n_groups, size=200)), 7)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_the_kernel_equals_a_literal_loop_with_ties_gaps_and_groups(seed, is_sorted):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 20) if seed > 1 else 70
    X = rng.normal(size=(40, p)).round(rng.choice([0, 8]))
    X[rng.random(X.shape) < rng.choice([0, 0.3, 0.8])] = np.nan
    y, group = rng.integers(3, size=40), rng.integers(p, size=p) if seed % 2 else np.arange(p)
    labels, rates = np.array([0, 0, 1, 2]), (0.1, rng.choice([1e-3, 0.02]), rng.choice([0.0, 0.5, 2.0]))
    prototypes, relevances = rng.normal(size=(4, p)), rng.dirichlet(np.ones(p))
    expected = prototypes.copy(), relevances.copy()
    literal_pass(X, y, group, expected[0], labels, expected[1], *rates)
    order = np.argsort(X, axis=1).astype(np.uint32) if is_sorted else None
    metric, rates = DiagonalMetric.of(relevances, rates[2], group, float), Rates(*map(float, rates[:2]))
    prototypes = present(X, y, np.arange(40), order, prototypes, labels, metric, False, rates)
    np.testing.assert_allclose(prototypes, expected[0], atol=1e-9)
    np.testing.assert_allclose(metric.relevances[:p], expected[1], atol=1e-9)


def matrix_cost(x, label, prototypes, labels, omega, noise, generalized):
    relevance = omega.T @ omega
    distances = np.array([(x - w) @ relevance @ (x - w) for w in prototypes])
    if not generalized:
        return distances.min() * (1 if labels[distances.argmin()] == label else -1)
    distances += noise @ np.diag(relevance)
    right, wrong = distances[labels == label].min(), distances[labels != label].min()
    return (right - wrong) / (right + wrong)


def finite_differences(cost, at):
    steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([cost(at + step) - cost(at - step) for step in steps], at.shape) / 2e-6


@pytest.mark.parametrize("generalized", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_a_matrix_step_goes_down_the_finite_differences_of_the_cost(seed, generalized):
    rng = np.random.default_rng(seed)
    p, labels, y = rng.integers(2, 12), np.array([0, 0, 1, 2]), rng.integers(3, size=1)
    X, w, omega = (rng.normal(size=(n, p)) for n in (1, 4, rng.integers(1, p + 1)))
    X[0, 0], noise = rng.choice([X[0, 0], np.nan]), rng.exponential(size=p) * (seed % 2)
    x = np.nan_to_num(X[0])
    by_w = finite_differences(lambda w: matrix_cost(x, y[0], w, labels, omega, noise, generalized), w)
    by_omega = finite_differences(lambda o: matrix_cost(x, y[0], w, labels, o, noise, generalized), omega)
    metric = MatrixMetric.of(omega, noise, 4)
    prototypes = present(X, y, np.arange(1), None, w, labels, metric, generalized, Rates(0.3, 0.7))
    moved = omega - 0.7 * by_omega
    np.testing.assert_allclose(prototypes, w - 0.3 * by_w, atol=1e-6)
    np.testing.assert_allclose(metric.omega[:, :p], moved / np.linalg.norm(moved), atol=1e-6)


@pytest.mark.parametrize(("labels", "w"), [([0, 0], 1.0), ([1, 1], 1.0), ([0, 1], 0.0)])
def test_a_row_without_two_classes_to_choose_from_or_on_both_moves_nothing(labels, w):
    metric = MatrixMetric.of(np.eye(4) / 2, np.zeros(4), 2)
    rows = np.zeros((1, 4)), np.array([0]), np.arange(1), None
    prototypes = present(*rows, np.full((2, 4), w), np.array(labels), metric, True, Rates(1.0, 1.0))
    assert (prototypes == w).all() and (metric.omega[:, :4] == np.eye(4) / 2).all()


def test_matrix_distances_equal_their_definition_and_those_between_coordinates():
    rng = np.random.default_rng(0)
    w, omega, points = rng.normal(size=(3, 5)), rng.normal(size=(2, 5)), rng.normal(size=(9, 5))
    points[rng.random((9, 5)) < 0.2] = np.nan
    codebook = MatrixCodebook(w, np.arange(3), omega, np.zeros(5))
    offsets = np.nan_to_num(points) - w[:, None]
    literal = np.einsum("mij,jk,mik->mi", offsets, omega.T @ omega, offsets)
    np.testing.assert_allclose(codebook.class_distances(points, 3), literal)
    between = codebook.coordinates(points) - codebook.coordinates(w)[:, None]
    np.testing.assert_allclose((between**2).sum(axis=2), literal)
    directions = codebook.coordinates(np.eye(5))
    eigenvalues = np.linalg.eigvalsh(omega.T @ omega)[:-3:-1]
    np.testing.assert_allclose(directions.T @ directions, np.diag(eigenvalues), atol=1e-12)


def test_distances_equal_their_definition_far_from_zero():
    rng = np.random.default_rng(0)
    codebook = DiagonalCodebook(1e8 + rng.normal(size=(3, 4)), np.array([0, 0, 2]), rng.random(4))
    points = np.where(rng.random((9, 4)) < 0.3, np.nan, 1e8 + rng.normal(size=(9, 4)))
    literal = np.nansum(codebook.relevances * (points - codebook.prototypes[:, None]) ** 2, axis=2)
    expected = [literal[:2].min(axis=0), np.full(9, np.inf), literal[2]]
    np.testing.assert_allclose(codebook.class_distances(points, 3), expected, atol=1e-9)


@pytest.mark.parametrize("n_batches", [1, 20])
@pytest.mark.parametrize(("offsets", "slopes"), [([1, 0, -1], [2]), ([0, 0, 0], [1, 2, 3])])
def test_calibration_recovers_the_parameters_that_drew_the_labels(offsets, slopes, n_batches):
    rng = np.random.default_rng(0)
    distances, weight = rng.exponential(size=(3, 20_000)), np.ones(20_000)
    logits = np.c_[offsets] - np.broadcast_to(slopes, 3)[distances.argmin(axis=0)] * distances
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    calibration = Calibration.prior(distances, weight, keep_nearest=len(slopes) > 1)
    for rows in np.array_split(np.arange(20_000), n_batches):
        calibration = calibration.aged(len(rows)).updated(distances[:, rows], y[rows], weight[rows])
    np.testing.assert_allclose(calibration.offsets, offsets, atol=0.08)
    np.testing.assert_allclose(calibration.slopes, slopes, rtol=0.08)

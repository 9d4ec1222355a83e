"""Generated tables whose causal structure is known.

A generator's mechanism is fixed by its arguments and never by ``random_state``, so two calls that differ
only in the seed, the bias or the interventions give a training table and a test table of one problem.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._core.parameters import check_number

__all__ = [
    "Dataset",
    "make_feature_selection",
    "make_five_features",
    "make_label_selection",
    "make_lucas",
    "make_signal_selection",
]

Seed = int | np.random.Generator | np.random.RandomState | None


class Dataset(NamedTuple):
    """A generated table. It unpacks as ``X, y, roles``.

    Attributes
    ----------
    X : pandas.DataFrame of shape (n_samples, n_features)
        The columns.
    y : pandas.Series of shape (n_samples,)
        The label: 0 or 1, or a quantity.
    roles : pandas.Series of shape (n_features,)
        Each column's true role in these rows: ``"cause"`` (a direct cause of the label), ``"effect"``
        (downstream of the label, or tied to it by selection), ``"proxy"`` (linked to it in another way)
        or ``"irrelevant"``.
    """

    X: pd.DataFrame
    y: pd.Series
    roles: pd.Series


_LUCAS_LABEL = "Lung_Cancer"
# Guyon et al. (2008). Each variable's parents, and P(variable = 1) indexed by their values, in causal order.
_LUCAS: dict[str, tuple[tuple[str, ...], object]] = {
    "Genetics": ((), 0.15953),
    "Allergy": ((), 0.32841),
    "Anxiety": ((), 0.64277),
    "Peer_Pressure": ((), 0.32997),
    "Born_an_Even_Day": ((), 0.5),
    "Smoking": (("Anxiety", "Peer_Pressure"), [[0.43118, 0.74591], [0.86860, 0.91576]]),
    "Yellow_Fingers": (("Smoking",), [0.23119, 0.95372]),
    "Attention_Disorder": (("Genetics",), [0.28956, 0.68706]),
    _LUCAS_LABEL: (("Smoking", "Genetics"), [[0.23146, 0.86996], [0.83934, 0.99351]]),
    "Coughing": ((_LUCAS_LABEL, "Allergy"), [[0.13470, 0.64592], [0.76640, 0.99947]]),
    "Fatigue": (("Coughing", _LUCAS_LABEL), [[0.35212, 0.56514], [0.80016, 0.89589]]),
    "Car_Accident": (("Fatigue", "Attention_Disorder"), [[0.22740, 0.77900], [0.78861, 0.97169]]),
}
# The chances of the manipulated variables are not published: these are their shares in the Causal-RLVQ
# authors' samples. LUCAS2 lists the columns in that paper's order.
_LUCAS1 = {
    "Smoking": 0.55,
    "Allergy": 0.77,
    "Yellow_Fingers": 0.37,
    "Attention_Disorder": 0.88,
    "Fatigue": 0.87,
}
_LUCAS2 = {
    "Smoking": 0.68,
    "Genetics": 0.32,
    "Allergy": 0.27,
    "Anxiety": 0.83,
    "Peer_Pressure": 0.09,
    "Yellow_Fingers": 0.80,
    "Born_an_Even_Day": 0.66,
    "Attention_Disorder": 0.96,
    "Car_Accident": 0.34,
    "Coughing": 0.34,
    "Fatigue": 0.71,
}


def make_lucas(
    n_samples: int = 2000,
    *,
    variant: int = 0,
    interventions: Mapping[str, float] | None = None,
    random_state: Seed = None,
) -> Dataset:
    """Draw from LUCAS, the lung cancer network of Guyon et al. (2008): eleven 0/1 columns.

    Parameters
    ----------
    n_samples : int, default=2000
        Number of rows.
    variant : {0, 1, 2}, default=0
        LUCAS0 is the natural network. LUCAS1 sets five columns from outside, and LUCAS2 all eleven.
    interventions : mapping of str to float, optional
        Further columns to cut from their causes, each with its chance of being 1: ``{"Coughing": 0.5}``
        tosses a coin, and ``{"Smoking": 0}`` bans smoking. Whatever lies downstream follows.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    Dataset
        The roles are those of the network after the interventions.

    Examples
    --------
    >>> X, y, roles = make_lucas(100, interventions={"Coughing": 0.5}, random_state=0)
    >>> roles[roles == "cause"].index.tolist()
    ['Smoking', 'Genetics']
    """
    check_number("n_samples", n_samples, 1, whole=True)
    if variant not in (0, 1, 2):
        raise ValueError(f"variant must be 0, 1 or 2, not {variant!r}.")
    columns = list(_LUCAS2)
    chances = {**({}, _LUCAS1, _LUCAS2)[variant], **(interventions or {})}
    for name, chance in chances.items():
        if name not in columns:
            raise ValueError(f"Cannot intervene on {name!r}: the columns are {', '.join(columns)}.")
        check_number(f"The chance of {name!r}", chance, 0, 1)
    network = _LUCAS | {name: ((), chance) for name, chance in chances.items()}

    rng = np.random.default_rng(random_state)
    drawn: dict[str, np.ndarray] = {}
    for name, (parents, table) in network.items():
        row_chances = np.asarray(table)[tuple(drawn[parent] for parent in parents)]
        drawn[name] = (rng.random(n_samples) < row_chances).astype(np.int64)
    roles = _roles_in({name: parents for name, (parents, _) in network.items()}, _LUCAS_LABEL)
    X = pd.DataFrame({name: drawn[name] for name in columns})
    return _dataset(X, drawn[_LUCAS_LABEL], [roles[name] for name in columns], _LUCAS_LABEL)


def make_five_features(
    n_samples: int = 10_000, *, manipulated: Iterable[str] = (), random_state: Seed = None
) -> Dataset:
    """Draw from the Causal-RLVQ paper's Gaussian network: two causes, two effects and noise.

    With N(mean, variance): ``cause_1`` is N(3, 2) and ``cause_2`` is N(2.5, 3). The label is 1 where
    ``1.1 cause_1 + 0.8 cause_2 + N(0.5, 0.2) > 6``. By class, ``strong_effect`` is N(-1, 2.5) or N(2, 1.5),
    and ``weak_effect`` is N(0, 3.2) or N(2, 1). ``noise`` is N(2, 1). The columns are not scaled.

    Parameters
    ----------
    n_samples : int, default=10000
        Number of rows.
    manipulated : iterable of str, default=()
        Effects to cut from the label. They keep their overall distribution.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    Dataset
    """
    check_number("n_samples", n_samples, 1, whole=True)
    rng = np.random.default_rng(random_state)

    def normal(mean: float, variance: float) -> np.ndarray:
        return rng.normal(mean, variance**0.5, n_samples)

    causes = {"cause_1": normal(3, 2), "cause_2": normal(2.5, 3)}
    y = 1.1 * causes["cause_1"] + 0.8 * causes["cause_2"] + normal(0.5, 0.2) > 6
    effects = {
        "strong_effect": np.where(y, normal(2, 1.5), normal(-1, 2.5)),
        "weak_effect": np.where(y, normal(2, 1), normal(0, 3.2)),
    }
    noise = normal(2, 1)
    roles = dict.fromkeys(causes, "cause") | dict.fromkeys(effects, "effect") | {"noise": "irrelevant"}
    for name in [manipulated] if isinstance(manipulated, str) else manipulated:
        if name not in effects:
            raise ValueError(f"Cannot manipulate {name!r}: the effects are {', '.join(effects)}.")
        effects[name], roles[name] = rng.permutation(effects[name]), "irrelevant"
    return _dataset(pd.DataFrame({**causes, **effects, "noise": noise}), y, list(roles.values()))


def make_label_selection(
    n_samples: int = 2000,
    *,
    bias_rate: float = 0.85,
    n_causes: int = 8,
    n_biased: int = 2,
    n_noise: int = 10,
    noise: float = 0.3,
    random_state: Seed = None,
) -> Dataset:
    """Draw the CRLR paper's design (Section 4.1): 0/1 columns, with rows selected on the label.

    All columns start as independent coin tosses. For each biased column, a row is kept with chance
    ``bias_rate`` if the column equals the label, and ``1 - bias_rate`` if not. The paper leaves the label's
    function open. Here it is a sum of the causes as ±1, with sizes from 1 down to 0.3 and alternating
    signs, plus Gaussian noise, cut at zero.

    Parameters
    ----------
    n_samples : int, default=2000
        Number of rows after selection.
    bias_rate : float, default=0.85
        The paper's r. 0.5 is no bias, and lower rates reverse it.
    n_causes, n_biased, n_noise : int, default=8, 2, 10
        Numbers of columns named ``cause_1, ...``, ``biased_1, ...`` and ``noise_1, ...``.
    noise : float, default=0.3
        Standard deviation of the label's noise.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    Dataset
        A biased column counts as an effect, since no test on these rows can tell it from one.
    """
    check_number("n_samples", n_samples, 1, whole=True)
    check_number("n_causes", n_causes, 1, whole=True)
    check_number("n_biased", n_biased, 0, whole=True)
    check_number("n_noise", n_noise, 0, whole=True)
    check_number("bias_rate", bias_rate, 0, 1)
    rng = np.random.default_rng(random_state)
    causes = rng.integers(2, size=(n_samples, n_causes))
    sizes = np.linspace(1, 0.3, n_causes) * (-1) ** np.arange(n_causes)
    y = (2 * causes - 1) @ sizes + rng.normal(0, noise, n_samples) >= 0
    # Selection leaves the causes and the label as they were, so the kept rows can be drawn directly.
    biased = (rng.random((n_samples, n_biased)) < bias_rate) == y[:, None]
    blocks = {"cause": causes, "biased": biased, "noise": rng.integers(2, size=(n_samples, n_noise))}
    return _from_blocks(blocks, y, biased_role="irrelevant" if bias_rate == 0.5 else "effect")


def make_feature_selection(
    n_samples: int = 2000, *, bias_rate: float = 2.5, n_noise: int = 4, random_state: Seed = None
) -> Dataset:
    """Draw the design of CRLR's successors: Gaussian columns, with rows selected on the columns alone.

    Five causes S give the signal ``f = S @ [1, -2, 3, -1, 2] / 3 + S1 S2 S3``, and the label is 1 where
    ``f + N(0, 0.3) > 0``. A row is kept with chance ``|r| ** (-5 |f - sign(r) V|)``, where V is the biased
    column. P(label | columns) never changes: V helps only a model that misses the product term.

    Parameters
    ----------
    n_samples : int, default=2000
        Number of rows after selection.
    bias_rate : float, default=2.5
        The rate r, from 1 to 100 in size. 1 is no bias, and negative rates reverse it.
    n_noise : int, default=4
        Number of columns ``noise_1, ...``, after ``cause_1`` to ``cause_5`` and ``biased_1``.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    Dataset
        The biased column is a proxy.
    """
    X, y, roles = _selected_by_signal(
        n_samples, bias_rate, n_noise, 0.8 * np.eye(6, 5) + 0.2 * np.eye(6, 5, -1), random_state
    )
    return Dataset(X, (y > 0).astype(np.int64), roles)


def make_signal_selection(
    n_samples: int = 2000,
    *,
    bias_rate: float = 2.5,
    correlation: float = 0.0,
    n_noise: int = 4,
    random_state: Seed = None,
) -> Dataset:
    """Draw the regression design of DWR (Kuang et al. 2020) and SVI (Yu et al. 2023).

    It is `make_feature_selection` with the label ``f + N(0, 0.3)`` left as a number.

    Parameters
    ----------
    n_samples, bias_rate, n_noise, random_state
        As for `make_feature_selection`.
    correlation : float, default=0.0
        That between any two causes, before selection.

    Returns
    -------
    Dataset
        The biased column is a proxy.
    """
    check_number("correlation", correlation, 0, 1)
    mixing = np.r_[np.sqrt(1 - correlation) * np.eye(5), np.full((1, 5), np.sqrt(correlation))]
    return _selected_by_signal(n_samples, bias_rate, n_noise, mixing, random_state)


def _selected_by_signal(
    n_samples: int, bias_rate: float, n_noise: int, mixing: np.ndarray, random_state: Seed
) -> Dataset:
    """`mixing`, of shape (6, 5), makes the causes from independent Gaussians."""
    check_number("n_samples", n_samples, 1, whole=True)
    check_number("n_noise", n_noise, 0, whole=True)
    if not 1 <= abs(bias_rate) <= 100:
        raise ValueError(f"bias_rate must be from 1 to 100, or from -100 to -1, not {bias_rate!r}.")
    rng = np.random.default_rng(random_state)
    kept, n_kept = [], 0
    while n_kept < n_samples:
        draws = rng.standard_normal((min(8 * n_samples, 100_000), 7))
        causes, biased = draws[:, :6] @ mixing, draws[:, 6]
        signal = causes @ np.array([1, -2, 3, -1, 2]) / 3 + causes[:, :3].prod(axis=1)
        keep = rng.random(len(draws)) < abs(bias_rate) ** (-5 * abs(signal - np.sign(bias_rate) * biased))
        kept.append(np.column_stack([causes[keep], biased[keep], signal[keep]]))
        n_kept += keep.sum()
    rows = np.concatenate(kept)[:n_samples]
    y = rows[:, 6] + rng.normal(0, 0.3**0.5, n_samples)
    blocks = {"cause": rows[:, :5], "biased": rows[:, 5:6], "noise": rng.normal(size=(n_samples, n_noise))}
    return _from_blocks(blocks, y, biased_role="irrelevant" if abs(bias_rate) == 1 else "proxy")


def _roles_in(parents: Mapping[str, tuple[str, ...]], label: str) -> dict[str, str]:
    """Read each variable's role from a graph that is listed in causal order."""
    downstream, linked = {label}, {label}
    for name in parents:
        if downstream.intersection(parents[name]):
            downstream.add(name)
    families = [{name, *parents[name]} for name in parents]
    for _ in families:
        linked = linked.union(*(family for family in families if family & linked))
    return (
        dict.fromkeys(parents, "irrelevant")
        | dict.fromkeys(linked, "proxy")
        | dict.fromkeys(downstream, "effect")
        | dict.fromkeys(parents[label], "cause")
    )


def _from_blocks(blocks: Mapping[str, np.ndarray], y: np.ndarray, biased_role: str) -> Dataset:
    role = {"cause": "cause", "biased": biased_role, "noise": "irrelevant"}
    roles = {f"{kind}_{i + 1}": role[kind] for kind, block in blocks.items() for i in range(block.shape[1])}
    X = pd.DataFrame(np.hstack(list(blocks.values())), columns=list(roles))
    return _dataset(X, y, list(roles.values()))


def _dataset(X: pd.DataFrame, y: np.ndarray, roles: list[str], label: str = "label") -> Dataset:
    return Dataset(
        X,
        pd.Series(y if y.dtype.kind == "f" else y.astype(np.int64), name=label),
        pd.Series(roles, X.columns, name="role"),
    )

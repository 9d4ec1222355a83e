"""A world: variables in causal order, one of them the label, and the way that its rows are selected."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from simulation.variables import Variable

CALIBRATION_ROWS = 3000
SITE = 0


class Table(NamedTuple):
    """`y` holds class codes or numbers. `site` is each row's site, which is no column of `X`."""

    X: pd.DataFrame
    y: np.ndarray
    site: np.ndarray


@dataclass(frozen=True)
class Change:
    """Interventions, by column name. Each is passed on to the column's descendants.

    `cut` columns are set at random from their own distribution. `pushed` ones move by some standard
    deviations, and `scaled` ones spread by a factor. `relinked` multiplies a column's link from the label, or
    the strength of the selection on it: -1 reverses it. `label_push` moves the label's own rate or mean.
    `hidden_pushed` moves variables that the table does not show, by their positions.
    """

    cut: tuple[str, ...] = ()
    pushed: dict[str, float] = field(default_factory=dict)
    scaled: dict[str, float] = field(default_factory=dict)
    relinked: dict[str, float] = field(default_factory=dict)
    label_push: float = 0
    hidden_pushed: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """Rows are kept more often where the variable `column` agrees with the label, or with its signal.

    The first is CRLR's design (Shen et al. 2018), the second that of its successors (Kuang et al. 2020).
    """

    column: int
    strength: float
    on_label: bool


class World:
    """`variables[SITE]` is the hidden site. `real_rows(n, rng)` gives the values of the next variables.
    If `is_coarse`, the table shows only whether the label has its commonest level. Its effects see them all.

    `causes` and `effects` name the label's direct ones. `downstream` names all its descendants, and
    `selected` the columns that selection ties to the label's signal. Selection on the label itself makes a
    column an effect, and `biased` names those. `stand_ins` names the selected columns and the
    other measurements of that signal.
    """

    def __init__(
        self,
        kind: str,
        variables: list[Variable],
        label: int,
        selections: list[Selection],
        real_rows: Callable[[int, np.random.Generator], np.ndarray] | None,
        is_coarse: bool,
        rng: np.random.Generator,
    ) -> None:
        self.kind, self.variables, self.label = kind, variables, label
        self.selections, self.real_rows, self.is_coarse = selections, real_rows, is_coarse
        shown = [j for j in rng.permutation(len(variables)) if j != label and not variables[j].hidden]
        self.names = {int(j): f"c{position:03d}" for position, j in enumerate(shown)}
        self._centres = np.median(self._values(CALIBRATION_ROWS, rng, Change())[0], axis=1)

        # ancestry[a, b]: a is b or one of its ancestors.
        self._ancestry = np.eye(len(variables), dtype=bool)
        for j, variable in enumerate(variables):
            self._ancestry[:, j] |= self._ancestry[:, variable.parents].any(axis=1)
        biased = {selection.column for selection in selections if selection.on_label}
        effects = biased | self._nearest_shown_children(label)
        self.effects, self.biased = self._named(effects), self._named(biased)
        self.causes = self._named(set(variables[label].parents) - biased)
        follows = self._ancestry[[label, *biased]].any(axis=0) & ~self._ancestry[:, label]
        self.downstream = self._named({*np.flatnonzero(follows), *biased})
        self.selected = self._named({selection.column for selection in selections} - biased)
        measuring = self._named(j for j, variable in enumerate(variables) if variable.is_stand_in)
        self.stand_ins = self.selected + measuring

    def _named(self, variables) -> list[str]:
        return sorted(self.names[j] for j in variables if j in self.names)

    def descendants(self, names: list[str]) -> list[str]:
        """The other columns that follow from some, except the label's own ancestors."""
        positions = [j for j, name in self.names.items() if name in names]
        follows = self._ancestry[positions].any(axis=0) & ~self._ancestry[:, self.label]
        return self._named(set(np.flatnonzero(follows)) - set(positions))

    def _nearest_shown_children(self, parent: int) -> set[int]:
        children = {j for j, variable in enumerate(self.variables) if parent in variable.parents}
        return children.union(*(self._nearest_shown_children(j) for j in children if j not in self.names))

    @property
    def hidden_factors(self) -> list[int]:
        """The variables that the table does not show, and that do not follow from the label."""
        hidden = (j for j, variable in enumerate(self.variables) if variable.hidden)
        return [j for j in hidden if not self._ancestry[self.label, j] and (j != SITE or self.has_sites)]

    @property
    def has_sites(self) -> bool:
        return len(self.variables[SITE].shares) > 1

    @property
    def roles(self) -> pd.Series:
        """Each column's true role. A proxy shares an ancestor with the label, or is selected."""
        tied = self._named(np.flatnonzero(self._ancestry[self._ancestry[:, self.label]].any(axis=0)))
        if self.real_rows is not None:
            tied = list(self.names.values())
        roles = pd.Series("irrelevant", list(self.names.values()))
        for role, names in (
            ("proxy", tied + self.selected),
            ("effect", self.downstream),
            ("cause", self.causes),
        ):
            roles[names] = role
        return roles

    def draw(self, n_rows: int, rng: np.random.Generator, change: Change | None = None) -> Table:
        change, parts, n_kept = change or Change(), [], 0
        while n_kept < n_rows:
            values, signal = self._values(max(n_rows, 4000) if self.selections else n_rows, rng, change)
            parts.append(values[:, rng.random(len(signal)) < self._chance_kept(values, signal, change)])
            n_kept += parts[-1].shape[1]
        values = np.hstack(parts)[:, :n_rows]
        site = values[SITE].astype(int)
        y, shares = values[self.label], self.variables[self.label].shares
        y = y == shares.argmax() if self.is_coarse else y
        X = pd.DataFrame(
            {name: self.variables[j].show(values[j], site, rng) for j, name in self.names.items()}
        )
        return Table(X, y if shares is None else y.astype(int), site)

    def _values(self, n_rows: int, rng: np.random.Generator, change: Change) -> tuple[np.ndarray, np.ndarray]:
        """All variables before selection, of shape (n_variables, n_rows), and the label's signal."""
        values, site = np.zeros((len(self.variables), n_rows)), np.zeros(n_rows, dtype=int)
        real = self.real_rows(n_rows, rng) if self.real_rows else []
        selected = {selection.column for selection in self.selections}
        for j, variable in enumerate(self.variables):
            name = self.names.get(j)
            factors = {self.label: change.relinked.get(name, 1)}
            scores = real[j - 1 : j] if 0 < j <= len(real) else variable.scores(values, site, factors, rng)
            if name in change.cut and j not in selected:
                scores = rng.permutation(scores, axis=1)
            scores = scores * change.scaled.get(name, 1)
            scores[-1] += change.label_push if j == self.label else change.pushed.get(name, 0)
            scores[-1] += change.hidden_pushed.get(j, 0)
            values[j] = variable.settle(scores)
            site = values[SITE].astype(int) if j == SITE else site
        mechanisms = self.variables[self.label].mechanisms
        return values, mechanisms[0].signal(values, site, {}) if mechanisms else np.zeros(n_rows)

    def _chance_kept(self, values: np.ndarray, signal: np.ndarray, change: Change) -> np.ndarray:
        chance = np.ones(len(signal))
        for selection in self.selections:
            name, column = self.names[selection.column], values[selection.column]
            strength = selection.strength * change.relinked.get(name, 1) * (name not in change.cut)
            if selection.on_label:
                agrees = self._is_high(values, selection.column) == self._is_high(values, self.label)
                distance = agrees != (strength > 0)
            else:
                distance = np.abs(signal - np.sign(strength) * column)
            chance *= np.exp(-abs(strength) * distance)
        return chance

    def _is_high(self, values: np.ndarray, j: int) -> np.ndarray:
        shares = self.variables[j].shares
        # The top level of a category can be its median.
        return values[j] > (self._centres[j] if shares is None else min(self._centres[j], len(shares) - 2))

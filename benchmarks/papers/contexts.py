"""CRLR, Table 1 and Figures 3 and 4: train on three contexts of each class, and test on an unseen one."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.papers.methods import PAPER_BASELINES, Table, stratified_parts, tuned
from benchmarks.papers.study import COLOURS, Study, markdown, mean_and_spread, panels
from benchmarks.papers.words import draw_comparison
from stablelearn.shifts import bias_level
from stablelearn.vision import VisualWords, read_image_folder
from stablelearn.vision._classifier import word_features

SHARES = np.array([0.66, 0.17, 0.17])
MOST_TRAINING_IMAGES, MOST_OTHER_IMAGES = 120, 50
# Means of the paper's ten classes.
PUBLISHED_F1 = {"LR": 0.493, "LR+L1": 0.444, "SVM": 0.487, "Two-Step": 0.424, "MLP": 0.482, "CRLR": 0.573}


def assign_parts(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The images that a seed uses, each with its `part`: train, validation or test."""
    rng, parts = np.random.default_rng(seed), []
    for label, own in images.groupby("label"):
        contexts = [group.sample(frac=1, random_state=rng) for _, group in own.groupby("context")]
        if len(contexts) < 4:
            raise ValueError(
                f"The class {label!r} has {len(contexts)} context folders, and needs at least 4."
            )
        test, *others = (contexts[i] for i in rng.permutation(len(contexts)))
        # Only a large context can supply two thirds of a training set, so size decides the odds of leading.
        sizes = np.array([len(context) for context in others])
        others = [others[i] for i in rng.choice(len(sizes), len(sizes), False, sizes / sizes.sum())]
        total = min(MOST_TRAINING_IMAGES, *(len(c) / share for c, share in zip(others, SHARES, strict=False)))
        train = pd.concat(c[: max(round(total * s), 1)] for c, s in zip(others, SHARES, strict=False))
        if len(others) > 3:
            validation = others[3][:MOST_OTHER_IMAGES]
        else:
            train, validation = (
                train.iloc[i] for i in stratified_parts(np.zeros(len(train)), [0.8, 0.2], seed)
            )
        chosen = {"train": train, "validation": validation, "test": test[:MOST_OTHER_IMAGES]}
        parts += [part.assign(part=name) for name, part in chosen.items()]
    return pd.concat(parts).sample(frac=1, random_state=rng)


class Split:
    """One seed's images. They are read only if some result is not stored yet."""

    def __init__(self, images: pd.DataFrame, seed: int, n_words: int) -> None:
        self.parts = dict(list(assign_parts(images, seed).groupby("part")))
        self.seed, self.words = seed, VisualWords(n_words, random_state=seed)

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        counts = {"train": self.words.fit_transform(self.parts["train"]["path"])}
        return counts | {
            name: self.words.transform(self.parts[name]["path"]) for name in ("validation", "test")
        }

    def table(self, part: str) -> Table:
        return Table(word_features(self.counts[part]), self.parts[part]["label"].to_numpy())

    def run(self, method: str) -> Iterator[dict]:
        train, test = self.table("train"), self.table("test")
        predicted = tuned(method, train, self.table("validation"), self.seed).predict(test.X)
        for label in np.unique(train.y):
            own = self.counts["train"][train.y == label], self.counts["test"][test.y == label]
            yield {
                "class": label,
                "accuracy": np.mean((predicted == label) == (test.y == label)),
                "F1": f1_score(test.y == label, predicted == label, zero_division=0),
                "recall": np.mean(predicted[test.y == label] == label),
                "bias level": bias_level(*own),
            }

    def draw(self, study: Study) -> None:
        tests = self.parts["test"].drop_duplicates("label")[:4]
        models = {
            name: tuned(name, self.table("train"), self.table("validation"), self.seed)
            for name in ("LR", "CRLR")
        }
        for i, (path, label) in enumerate(zip(tests["path"], tests["label"], strict=True)):
            figure = draw_comparison(path, label, self.words, self.table("train").X, models)
            study.save(figure, f"crlr-figure-3-{i + 1}")


def _images(study: Study) -> tuple[pd.DataFrame, Path]:
    if study.contexts:
        return read_image_folder(study.contexts), study.contexts
    # Office-Caltech is laid out as DOMAIN/CLASS.
    folder = study.data / "office_caltech" / "images"
    return read_image_folder(folder).rename(columns={"label": "context", "context": "label"}), folder


def report(study: Study) -> Iterator[str]:
    images, folder = _images(study)
    if (loose := images[["label", "context"]].isna().any(axis=1)).any():
        raise ValueError(f"{images['path'][loose].iloc[0]} does not lie in a CLASS/CONTEXT/ folder.")
    names = "\n".join(str(Path(path).relative_to(folder)) for path in images["path"])
    case = f"contexts {hashlib.sha256(names.encode()).hexdigest()[:8]}"
    splits = [Split(images, seed, 20 if study.quick else 500) for seed in study.seeds]
    results = pd.concat(study.results(case, split.seed, split.run) for split in splits)

    summary = mean_and_spread(results, ["F1", "accuracy", "recall"])
    summary.insert(0, "published F1", pd.Series(PUBLISHED_F1))
    yield "Means over the classes, each against the rest."
    yield markdown(summary)
    f1 = results.pivot_table("F1", "class", "method", sort=False)
    bias = results.groupby("class")["bias level"].mean()
    yield "F1 by class:"
    yield markdown(f1.assign(**{"bias level": bias}))
    if not {"CRLR", "LR"} <= set(f1):
        return
    gain = f1["CRLR"] / f1.filter(PAPER_BASELINES).max(axis=1) - 1
    figure, (ax,) = panels(1)
    ax.axhline(0, color=COLOURS["LR"], linewidth=0.8)
    ax.scatter(bias, gain[bias.index], color=COLOURS["CRLR"])
    for i, (label, level) in enumerate(bias.sort_values().items()):
        side = (4, 3) if i % 2 else (4, -9)
        ax.annotate(label, (level, gain[label]), side, textcoords="offset points", size=8, parse_math=False)
    ax.set(
        xlabel="Bias level of the class",
        ylabel="CRLR's relative F1 gain\nover the best baseline",
        xmargin=0.12,
    )
    yield f"CRLR beats all the paper's baselines in {(gain > 0).sum()} of {len(gain)} classes."
    yield f"The rank correlation of its gain with the bias level is {gain.corr(bias, 'spearman'):.2f}."
    yield study.save(figure, "crlr-figure-4")
    # The pictures of the last folder that was run are the ones on disk.
    if "counts" in vars(splits[0]) or not (study.output / "crlr-figure-3-1.png").exists():
        splits[0].draw(study)
    yield " ".join(f"![top words]({path.name})" for path in sorted(study.output.glob("crlr-figure-3-?.png")))

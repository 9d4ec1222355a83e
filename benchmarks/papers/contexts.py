"""CRLR, Table 1 and Figures 3 and 4: train on three contexts of each class, and test on an unseen one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.pages import markdown
from benchmarks.papers.images import IMAGE_METHODS, Split, candidates, read_images
from benchmarks.papers.methods import PAPER_BASELINES, brier, stratified_parts
from benchmarks.papers.study import COLOURS, WORDS, Study, mean_and_spread, panels
from benchmarks.papers.words import draw_comparison
from stablelearn.shifts import bias_level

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


class Protocol(Split):
    def tuned(self, method: str) -> object:
        models = candidates(method, self.tables["train"], self.parts["train"]["context"], self.seed)
        return min(models, key=lambda model: brier(model, self.tables["validation"]))

    def run(self, method: str) -> Iterator[dict]:
        train, test = self.tables["train"], self.tables["test"]
        predicted = self.tuned(method).predict(test.X)
        for label in np.unique(train.y):
            row = {
                "class": label,
                "accuracy": np.mean((predicted == label) == (test.y == label)),
                "F1": f1_score(test.y == label, predicted == label, zero_division=0),
                "recall": np.mean(predicted[test.y == label] == label),
            }
            if self.features == WORDS:
                row["bias level"] = bias_level(*(t.X[t.y == label] ** 2 for t in (train, test)))
            yield row

    def draw(self, study: Study, name: str) -> None:
        tests = self.parts["test"].drop_duplicates("label")[:2]
        models = {method: self.tuned(method) for method in ("LR", "CRLR")}
        for i, (path, label) in enumerate(zip(tests["path"], tests["label"], strict=True)):
            figure = draw_comparison(path, label, self.extractor, self.tables["train"], models)
            study.save(figure, f"{name}-{i + 1}")


def report(study: Study) -> Iterator[str]:
    images, folder = read_images(study)
    by_features = {}
    for features in study.features:
        splits = [Protocol(assign_parts(images, seed), features, seed, study) for seed in study.seeds]
        case = f"contexts {folder} {features}"
        results = pd.concat(study.results(case, split.seed, split.run, IMAGE_METHODS) for split in splits)
        by_features[features] = results
        summary = mean_and_spread(results, ["F1", "accuracy", "recall"])
        summary.insert(0, "published F1", pd.Series(PUBLISHED_F1))
        yield f"### Features: {features}"
        yield "Means over the classes, each against the rest."
        yield markdown(summary)
        yield "F1 by class:"
        yield markdown(results.pivot_table("F1", "class", "method", sort=False))
        # The pictures of the last folder that was run are the ones on disk.
        name = f"crlr-figure-3-{features.rpartition('/')[2]}"
        if "tables" in vars(splits[0]) or not (study.output / f"{name}-1.png").exists():
            splits[0].draw(study, name)
        yield " ".join(f"![{name}]({path.name})" for path in sorted(study.output.glob(f"{name}-?.png")))
    if WORDS in by_features and {"CRLR", "LR"} <= set(study.methods):
        yield from _gain_by_bias(study, by_features)


def _gain_by_bias(study: Study, by_features: dict[str, pd.DataFrame]) -> Iterator[str]:
    """A class's bias level is measured on its visual words, as in the paper, whatever the models read."""
    bias = by_features[WORDS].groupby("class")["bias level"].mean().sort_values()
    figure, axes = panels(len(by_features))
    for ax, (features, results) in zip(axes, by_features.items(), strict=True):
        f1 = results.pivot_table("F1", "class", "method", sort=False)
        gain = f1["CRLR"] / f1.filter(PAPER_BASELINES).max(axis=1) - 1
        ax.axhline(0, color=COLOURS["LR"], linewidth=0.8)
        ax.scatter(bias, gain[bias.index], color=COLOURS["CRLR"])
        for i, (label, level) in enumerate(bias.items()):
            place, side = (level, gain[label]), (4, 3) if i % 2 else (4, -9)
            ax.annotate(label, place, side, textcoords="offset points", size=8, parse_math=False)
        ax.set(xlabel="Bias level of the class", xmargin=0.2, ymargin=0.1)
        ax.set_title(features, fontsize="medium", parse_math=False)
        yield (
            f"On {features}, CRLR beats all the paper's baselines in {(gain > 0).sum()} of {len(gain)} "
            f"classes. The rank correlation of its gain with the bias is {gain.corr(bias, 'spearman'):.2f}."
        )
    axes[0].set_ylabel("CRLR's relative F1 gain\nover the best baseline")
    yield study.save(figure, "crlr-figure-4")

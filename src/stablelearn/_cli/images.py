"""What the commands do with a folder of images."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

import stablelearn
from stablelearn._cli.terminal import mention, note, say, say_json, say_table
from stablelearn._core.output import listing
from stablelearn._core.progress import track

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from stablelearn._audit.images import ImageAudit
    from stablelearn._core.types import Estimator

WORDS = "words"
# Subfolders are contexts if two of them have this many images each, of more than one class.
CONTEXT_IMAGES = 20
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
# Named limits on what is printed.
SHOWN_CONTEXTS, SHOWN_UNFAMILIAR = 8, 5


@Parameter(name="*", group="A folder of images")
@dataclass(frozen=True, kw_only=True)
class Imaging:
    """How to read training images.

    Parameters
    ----------
    features
        A pretrained network, by its name on the Hugging Face hub or its folder; or "words", for visual words.
        The default is facebook/dinov2-small with the [pretrained] extra, and words without it.
    layout
        The order of two levels of subfolders.
    """

    features: str | None = None
    layout: Literal["class/context", "context/class"] | None = None

    def extractor(self, seed: int) -> "Estimator":
        from stablelearn.vision import PretrainedFeatures, VisualWords, _network

        if self.features == WORDS or (self.features is None and not _network.is_installed()):
            return VisualWords(random_state=seed)
        if self.features is None:
            return PretrainedFeatures()
        # The model will be used from other folders.
        is_folder = Path(self.features).is_dir()
        return PretrainedFeatures(str(Path(self.features).absolute()) if is_folder else self.features)


BY_DEFAULT = Imaging()


def is_image_folder(path: Path, imaging: Imaging = BY_DEFAULT, *, names_columns: bool = False) -> bool:
    """Whether `path` is one. Options that suit only the other kind of input are refused."""
    from stablelearn._files.parquet import parquet_files

    is_images = path.is_dir() and not parquet_files(path)
    if is_images and names_columns:
        raise ValueError(
            f"{path} holds no Parquet files, and options that name columns or a scheduler do not apply to "
            "images, whose subfolders give the classes."
        )
    if not is_images and imaging != BY_DEFAULT:
        raise ValueError(f"--features and --layout apply only to a folder of images, which {path} is not.")
    return is_images


def takes_images(model: "Estimator") -> bool:
    return hasattr(model, "features_")


def image_table(model: "Estimator", path: Path) -> "DataFrame":
    """The new images under a folder, or a single one."""
    from pandas import DataFrame

    if path.is_file():
        return DataFrame({"path": [str(path)], "label": None, "context": None})
    return stablelearn.vision.read_image_folder(path, classes=model.classes_)


def labelled_images(model: "Estimator", path: Path) -> "DataFrame":
    """New images, each with its `class` and that class's position among the model's, `code`."""
    images = image_table(model, path)
    _require_classes(images)
    classes = {str(label): code for code, label in enumerate(model.classes_)}
    if unknown := sorted(set(images["label"]) - classes.keys()):
        raise ValueError(f"The folder {unknown[0]!r} is not one of the model's classes, {listing(classes)}.")
    return images.assign(code=images["label"].map(classes)).rename(columns={"label": "class"})


def _require_classes(images: "DataFrame") -> None:
    if (unfiled := images["label"].isna()).any():
        first = images["path"][unfiled].iloc[0]
        raise ValueError(f"{first} has no class. Put each image in its class's folder.")


def _training_images(folder: Path, imaging: Imaging, json: bool) -> tuple["DataFrame", "Series | None"]:
    """The images, and their contexts if they have any. A doubtful layout is told before the long work."""
    images = stablelearn.vision.read_image_folder(folder, imaging.layout)
    _require_classes(images)
    outer = set(images["label" if images.attrs["layout"] == "class/context" else "context"].str.lower())
    if images.attrs["assumed"] and outer <= SPLITS:
        raise ValueError(f"{folder} holds the splits {listing(sorted(outer))}. Name the one to train on.")
    if assumed := images.attrs["assumed"]:
        (note if json else say)(f"{assumed} If it is the other way round, add --layout context/class.")
    # Subfolders that are small, or that no two classes share, are only a way of filing images.
    contexts = images.groupby("context")["label"].agg(["size", "nunique"])
    are_contexts = ((contexts["size"] >= CONTEXT_IMAGES) & (contexts["nunique"] > 1)).sum() > 1
    return images, images["context"] if are_contexts else None


def fit(
    folder: Path,
    imaging: Imaging,
    classifier: "Estimator",
    method: str,
    seed: int,
    output: Path | None,
    json: bool,
) -> None:
    images, contexts = _training_images(folder, imaging, json)
    extractor = imaging.extractor(seed)
    is_words = isinstance(extractor, stablelearn.vision.VisualWords)
    model = stablelearn.vision.ImageClassifier(classifier, **{WORDS if is_words else "features": extractor})
    for _ in track([model], "Fitting"):
        model.fit(images["path"], images["label"], environment=contexts)
    pairs = images.assign(context=contexts).value_counts(["label", "context"], sort=False, dropna=False)
    if output is not None:
        # No command reads the images' weights.
        if hasattr(model.classifier_, "sample_weight_"):
            del model.classifier_.sample_weight_
        stablelearn.save(model, output)
    summary = {
        "method": method,
        "target": "label",
        "rows": len(images),
        "classes": model.classes_.tolist(),
        "contexts": [] if contexts is None else sorted(contexts.dropna().unique()),
        "images": pairs.rename_axis(["class", "context"]).reset_index().to_dict("records"),
        "classifier": type(classifier).__name__,
        "features": WORDS if is_words else extractor.network,
        **images.attrs,
        "notes": _notes(model, images, contexts, lacks_network=is_words and imaging.features is None),
        "output": output,
    }
    say_json(summary) if json else _say_summary(summary)


def _notes(
    model: "Estimator", images: "DataFrame", contexts: "Series | None", lacks_network: bool
) -> list[str]:
    notes = [f"Features: {model.features_.description}."]
    if lacks_network:
        notes.append("On photographs a pretrained network is far better: install the [pretrained] extra.")
    if contexts is None and images["context"].notna().any():
        notes.append(
            "The subfolders are not used as contexts: that takes two that classes share, of "
            f"{CONTEXT_IMAGES} or more images each."
        )
    if model.reference_.robustness:
        fully = "as if" if model.reference_.robustness == 1 else "partly as if"
        where = "in every context" if contexts is not None else "in every cluster of similar images"
        notes.append(f"It predicts {fully} every class were equally likely {where}.")
        notes.append("predict --adapt follows the mix in new images.")
    return notes


def _say_summary(summary: dict[str, Any]) -> None:
    classes, contexts = summary["classes"], summary["contexts"]
    within = f" and {len(contexts):,} contexts" if contexts else ""
    say(f"Fitted {summary['classifier']} on {summary['rows']:,} images of {len(classes):,} classes{within}.")
    say(" ".join(summary["notes"]))
    say()
    shown = contexts if len(contexts) <= SHOWN_CONTEXTS else []
    counts = {label: dict.fromkeys([None, *shown], 0) for label in classes}
    for pair in summary["images"]:
        counts[pair["class"]][None] += pair["count"]
        if pair["context"] in shown:
            counts[pair["class"]][pair["context"]] = pair["count"]
    say_table(["class", "images", *shown], [[label, *row.values()] for label, row in counts.items()])
    say()
    say(f"Saved to {summary['output']}." if summary["output"] else "Not saved; name a file with --output.")


def audit(folder: Path, imaging: Imaging, seed: int, json: bool) -> "ImageAudit":
    images, contexts = _training_images(folder, imaging, json)
    features = imaging.extractor(seed)
    return stablelearn.audit_images(images, images["label"], contexts, features=features, random_state=seed)


def check(model: "Estimator", path: Path, json: bool) -> int:
    """Print what `check` finds, and return the exit status."""
    images = image_table(model, path)
    report = model.check(features := model.describe(images))
    broken = report.index[report["matters"]].tolist()
    unfamiliar = images["path"].iloc[report.attrs["unfamiliar"]].tolist()
    with warnings.catch_warnings(record=True, action="always") as doubts:
        expected = model.expected_scores(features)
    if json:
        findings = report.reset_index(names="name").to_dict("records")
        result = {"rows": len(images), "summary": report.attrs["summary"], "broken": broken}
        say_json(result | {"findings": findings, "unfamiliar": unfamiliar, "expected": expected})
        return int(bool(broken))

    say(f"Checked {len(images):,} images.")
    say()
    shown = ["kind", "status", "training", "batch"]
    say_table(["share of", *shown], list(report[shown].itertuples(name=None)))
    say()
    if (report["status"] == "unfamiliar").any():
        say(f"The least familiar: {mention(unfamiliar[:SHOWN_UNFAMILIAR])}.")
    if not broken:
        say(" ".join([f"Expected accuracy: {expected['accuracy']:.2f}.", *(str(d.message) for d in doubts)]))
    say(report.attrs["summary"] + (" Label some of these images, and fit again." if broken else ""))
    return int(bool(broken))

import json
import re

import numpy as np
import pytest
from PIL import Image

from benchmarks.papers.pictures import make_pictures, write_pictures
from stablelearn import load
from stablelearn._cli import main
from stablelearn.vision import _network, read_image_folder
from tests.cli.conftest import run  # noqa: F401

pytest.importorskip("cv2")
# ruff: noqa: F811


@pytest.fixture(autouse=True)
def without_the_extra(monkeypatch):
    monkeypatch.setattr(_network, "find_spec", lambda _: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    pictures = make_pictures(100, agreement=0.8, seed=0)
    write_pictures(pictures._replace(contexts=np.char.add("<b>", pictures.contexts)), root / "train")
    new = make_pictures(30, agreement=0.2, seed=1)
    write_pictures(new._replace(labels=new.contexts, contexts=new.labels), root / "by_context")
    assert main(["fit", str(root / "train"), "--features", "words", "--output", str(root / "model")]) == 0
    return root


def test_fit_says_what_it_assumed_and_can_be_told(run, folder):
    printed = " ".join(run("fit", folder / "by_context").out.split())
    assert "Assumed that the classes are 'grass' and 'snow'" in printed
    assert "visual words" in printed and "[pretrained]" in printed and "not used as contexts" in printed
    told = json.loads(run("fit", folder / "by_context", "--layout", "context/class", "--json").out)
    assert told["classes"] == ["crosses", "triangles"] and told["assumed"] is None
    assert load(folder / "model").reference_.contexts.tolist() == ["<b>grass", "<b>snow"]


def test_check_speaks_of_classes_and_contexts_and_fails_on_noise(run, folder, tmp_path):
    printed = run("check", folder / "model", folder / "by_context").out
    assert "triangles" in printed and "<b>snow" in printed and "word_" not in printed
    for i, noise in enumerate(np.random.default_rng(0).integers(256, size=(12, 40, 40), dtype=np.uint8)):
        Image.fromarray(noise).resize((256, 256)).save(tmp_path / f"{i}.png")
    result = json.loads(run("check", folder / "model", tmp_path, "--json", status=1).out)
    assert result["broken"] == ["unfamiliar images"] and len(result["unfamiliar"]) == 12


def test_evaluate_finds_the_classes_on_either_level(run, folder):
    result = json.loads(
        run("evaluate", folder / "model", folder / "by_context", "--by", "context", "--json").out
    )
    images = read_image_folder(folder / "by_context", "context/class")
    assert result["accuracy"] == pytest.approx(load(folder / "model").score(images, images["label"]))
    assert [part["value"] for part in result["by"]] == ["grass", "snow"]
    assert "word_" not in run("evaluate", folder / "model", folder / "train", "--adapt").out
    assert "not one of the model's classes" in run("evaluate", folder / "model", folder, status=2).err


def test_the_audit_reports_by_class_and_context(run, folder, tmp_path):
    result = json.loads(run("audit", folder / "train", "--json", "--report", "audit.html").out)
    assert sum(pair["images"] for pair in result["pairs"]) == 100 and len(result["scores"]) == 6
    page = (tmp_path / "audit.html").read_text()
    assert "triangles, &lt;b&gt;snow" in page and "word_" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit splits", "splits 'test' and 'train'"),
        ("audit splits --target label", "do not apply to images"),
        ("fit table.csv --target y --features words", "apply only to a folder of images"),
        ("fit splits/train --features facebook/dinov2-small", r"\[pretrained\] extra"),
        ("audit splits/train", "5 images of each class"),
    ],
)
def test_a_mistake_gets_one_sentence(run, tmp_path, arguments, message):
    for name in ("train/cat", "train/dog", "test/cat", "test/dog"):
        (tmp_path / "splits" / name).mkdir(parents=True)
        (tmp_path / "splits" / name / "a.png").touch()
    error = run(*arguments.split(), status=2).err
    assert re.search(message, error) and error.count("\n") == 1

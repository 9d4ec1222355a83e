import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.stats import wasserstein_distance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.papers.pictures import RADIUS, SIDE, make_pictures
from stablelearn import CRLVQClassifier, load, save
from stablelearn._core.progress import watching
from stablelearn.shifts import bias_level
from stablelearn.vision import ImageClassifier, VisualWords, draw_evidence, draw_top_words, read_image_folder
from stablelearn.vision import _words as words_module
from stablelearn.vision._drawing import CELLS
from stablelearn.vision._images import load as load_image


@pytest.fixture(scope="module")
def pictures():
    return make_pictures(120, agreement=0.5, seed=0)


@pytest.fixture(scope="module")
def model(pictures):
    return ImageClassifier(CRLVQClassifier(alpha=0), VisualWords(40)).fit(pictures.images, pictures.labels)


def test_counts_are_the_nearest_words_of_opencvs_descriptors(model, pictures):
    cv2 = pytest.importorskip("cv2")
    _, descriptors = cv2.SIFT.create().detectAndCompute(pictures.images[0], None)
    points = np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True))
    nearest = np.linalg.norm(points[:, None] - model.words_.codebook_, axis=2).argmin(axis=1)
    assert (
        model.words_.transform(pictures.images[:1])[0].tolist() == np.bincount(nearest, minlength=40).tolist()
    )


def test_threads_and_reuse_of_descriptors_change_nothing(pictures, monkeypatch):
    monkeypatch.setattr(words_module, "CODEBOOK_IMAGES", 5)
    images, shown = pictures.images[:12], []
    with watching(lambda steps, description, total: shown.append(total) or steps):
        together = VisualWords(10, n_jobs=2).fit_transform(images)
    np.testing.assert_array_equal(together, VisualWords(10, n_jobs=1).fit(images).transform(images))
    assert shown == [5, 12]


def test_every_form_of_one_picture_counts_the_same(model, pictures, tmp_path):
    grey = pictures.images[0].copy()
    grey[:20] = 255
    hidden = np.dstack([grey] * 3 + [np.full_like(grey, 255)])
    hidden[:20] = np.random.default_rng(0).integers(255, size=(20, 128, 1)) * [1, 1, 1, 0]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(hidden).save(tmp_path / "clear é.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(grey).convert("CMYK").save(tmp_path / "print.tiff")
    forms = [
        grey / 255,
        grey.astype(int),
        hidden,
        Image.fromarray(grey),
        *read_image_folder(tmp_path)["path"],
    ]
    expected = model.words_.transform([grey])
    assert expected.sum() > 20
    np.testing.assert_array_equal(model.words_.transform(forms), expected.repeat(9, axis=0))


def test_a_huge_image_is_shrunk_and_located_in_its_own_pixels(pictures, tmp_path):
    words = VisualWords(10, max_side=128).fit(pictures.images[:5])
    Image.fromarray(pictures.images[0]).resize((3840, 3840)).save(tmp_path / "huge.jpg")
    small, huge = (words.locate(image)[["x", "y"]] for image in (pictures.images[0], tmp_path / "huge.jpg"))
    assert np.median(np.linalg.norm(huge.to_numpy()[:, None] / 30 - small.to_numpy(), axis=2).min(axis=1)) < 1


def test_blank_and_tiny_images_count_nothing(model):
    blanks = [np.zeros((50, 50)), np.ones((1, 1, 3)), np.zeros((1, 3000), np.uint8)]
    assert not model.words_.transform(blanks).any() and model.words_.locate(blanks[0]).empty
    assert np.isfinite(model.predict_proba(blanks)).all()
    with pytest.raises(ValueError, match="blank"):
        VisualWords().fit(blanks)


def test_an_unreadable_file_is_named(model, pictures, tmp_path, monkeypatch):
    Image.fromarray(pictures.images[0]).save(whole := tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:900])
    (tmp_path / "text.png").write_text("hello")
    for name, reason in [("cut.jpg", "damaged"), ("text.png", "damaged"), ("absent.png", "No such file")]:
        with pytest.raises(ValueError, match=f"{name}.*{reason}"):
            model.predict([whole, tmp_path / name])
    with pytest.raises(ValueError, match="list of images"):
        model.predict(str(tmp_path))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match=r"whole\.jpg is over the limit"):
        model.predict([whole])


def test_a_folder_gives_classes_and_contexts(tmp_path):
    for name in ["dog/snow/a.JPG", "dog/snow/._a.JPG", "cat/b.png", "cat/Thumbs.db", "c.webp"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "cat" / "loop").symlink_to(tmp_path)
    table = read_image_folder(tmp_path)[["label", "context"]].fillna("-")
    assert table.to_numpy().tolist() == [["-", "-"], ["cat", "-"], ["dog", "snow"]]
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="holds no images"):
        read_image_folder(tmp_path / "empty")


@pytest.mark.parametrize(
    ("folders", "given", "classes", "is_assumed"),
    [
        ("cat/sofa dog/grass dog/snow", {}, "cat dog", False),
        ("cat/snow dog/snow", {}, "cat dog", False),
        ("snow/cat snow/dog", {}, "cat dog", False),
        ("cat/grass cat/snow dog/snow", {}, "cat dog", True),
        ("grass/cat snow/cat snow/dog", {}, "grass snow", True),
        ("grass/cat snow/cat snow/dog", {"layout": "context/class"}, "cat dog", False),
        ("grass/1 snow/1 snow/2", {"classes": [1, 2, 3]}, "1 2", False),
        ("dog/grass dog/snow", {"classes": ["cat", "dog"]}, "dog", False),
    ],
)
def test_the_order_of_subfolders_is_found_or_said_to_be_assumed(
    folders, given, classes, is_assumed, tmp_path
):
    for folder in folders.split():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.png").touch()
    table = read_image_folder(tmp_path, **given)
    assert sorted(set(table["label"])) == classes.split()
    assert bool(table.attrs["assumed"]) == is_assumed


def test_a_saved_model_classifies_new_images(tmp_path):
    # The shared model is right about 80% of the time, so rounding in SIFT would decide the outcome.
    old, new = (make_pictures(count, agreement=0.5, seed=seed) for seed, count in enumerate((400, 150)))
    model = ImageClassifier(CRLVQClassifier(alpha=0), VisualWords(120)).fit(old.images, old.labels)
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_proba(new.images), model.predict_proba(new.images)
    )
    assert model.score(new.images, new.labels) > 0.8
    crosses = [image for image, label in zip(new.images, new.labels, strict=True) if label == "crosses"]
    save(adapted := load(tmp_path / "model").adapt(crosses), tmp_path / "model")
    assert adapted.score(crosses, ["crosses"] * len(crosses)) > np.mean(model.predict(crosses) == "crosses")
    assert (load(tmp_path / "model").predict_proba(crosses) == adapted.predict_proba(crosses)).all()


def test_the_transformer_works_in_a_pipeline(pictures):
    pipeline = make_pipeline(VisualWords(15).set_output(transform="pandas"), LogisticRegression(max_iter=500))
    assert cross_val_score(pipeline, pictures.images[:40], pictures.contexts[:40], cv=2).mean() > 0.9


def test_the_boxes_of_an_unbiased_model_lie_on_the_object(model, pictures):
    at = np.flatnonzero(pictures.labels == "triangles")[0]
    figure = draw_top_words(pictures.images[at], {"a $x$": model, "b": model}, "triangles", n_words=3)
    centres = [box.get_center() for box in figure.axes[0].patches]
    assert (
        len(figure.axes) == 2 and np.median(np.linalg.norm(centres - pictures.centres[at], axis=1)) < RADIUS
    )
    with pytest.raises(ValueError, match="no class 'dog'"):
        model.top_words("dog")


def test_the_evidence_of_an_unbiased_model_lies_on_the_object(model, pictures):
    at = np.flatnonzero(pictures.labels == "triangles")[0]
    figure = draw_evidence(pictures.images[at], {"a $x$": model}, "triangles")
    falls = figure.axes[0].images[-1].get_array()
    row, column = np.unravel_index(falls.argmax(), falls.shape)
    assert np.linalg.norm((np.array([column, row]) + 0.5) * SIDE / CELLS - pictures.centres[at]) < RADIUS


def test_the_bias_level_is_an_earth_movers_distance():
    rng = np.random.default_rng(0)
    train, test, line = rng.poisson(3, (20, 8)), rng.poisson(np.arange(8), (30, 8)), rng.random(8)
    expected = wasserstein_distance(line, line, train.mean(axis=0), test.mean(axis=0))
    assert bias_level(train, sparse.csr_array(test), positions=line[:, None]) == pytest.approx(expected)
    equidistant = bias_level(train, test, positions=np.eye(8) / 2**0.5)
    assert bias_level(pd.DataFrame(train), pd.DataFrame(test).iloc[:, ::-1]) == pytest.approx(equidistant)
    assert bias_level(train, 2 * train) == pytest.approx(0)
    with pytest.raises(ValueError, match="Negative"):
        bias_level(train, -test)


SQUARES = np.kron(np.arange(0, 256, 5).reshape(4, 13), np.ones((8, 8))).astype(np.uint8)


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_a_tiff_is_turned_upright(mode, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(SQUARES).convert(mode).save(tmp_path / "turned.tif", exif=exif)
    np.testing.assert_array_equal(load_image(tmp_path / "turned.tif", "L", 640)[0], np.rot90(SQUARES, -1))


@pytest.mark.parametrize("n_channels", [1, 3])
def test_twelve_bits_in_a_png_fill_the_range(n_channels, tmp_path):
    import cv2

    cv2.imwrite(str(tmp_path / "deep.png"), np.dstack([SQUARES.astype(np.uint16) * 16] * n_channels))
    np.testing.assert_array_equal(load_image(tmp_path / "deep.png", "L", 640)[0], SQUARES)

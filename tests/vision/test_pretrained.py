"""The networks here are tiny, random and local. STABLELEARN_TEST_NETWORK names a real one to download."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from benchmarks.papers.pictures import make_pictures, write_pictures
from stablelearn import load, save
from stablelearn._cli import main
from stablelearn._core.progress import watching
from stablelearn.vision import ImageClassifier, PretrainedFeatures, _network, _pretrained

needs_the_extra = pytest.mark.skipif(not _network.is_installed(), reason="needs the pretrained extra")


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.delenv(_pretrained.CACHE_VARIABLE, raising=False)


def write_network(folder, kind="Dinov2Model", seed=0):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    sizes |= {"image_size": 32, "patch_size": 8}
    if kind.startswith("ResNet"):
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic"}
    elif kind.startswith("CLIP"):
        sizes = {"vision_config": sizes, "text_config": sizes | {"vocab_size": 50_000}}
    torch.manual_seed(seed)
    module = getattr(transformers, kind)
    (module := module(module.config_class(**sizes)).eval()).save_pretrained(folder)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return module


@pytest.fixture
def network(tmp_path):
    write_network(tmp_path / "network")
    return tmp_path / "network"


@pytest.fixture
def paths(tmp_path):
    return write_pictures(make_pictures(12, agreement=0.5, seed=0), tmp_path / "pictures")


@pytest.mark.parametrize(
    ("kind", "last_layer"),
    [
        ("Dinov2Model", lambda module, x: module(x).last_hidden_state[:, 0]),
        # Its files have no pooling layer, which Transformers would fill with random numbers.
        ("ViTForImageClassification", lambda module, x: module.vit(x).last_hidden_state[:, 0]),
        ("ResNetForImageClassification", lambda module, x: module.resnet(x).last_hidden_state.mean((2, 3))),
        ("CLIPModel", lambda module, x: module.vision_model(x).pooler_output),
    ],
)
def test_features_are_the_networks_last_layer(kind, last_layer, tmp_path):
    module, torch = write_network(tmp_path, kind), pytest.importorskip("torch")
    images = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
    with torch.no_grad():
        expected = last_layer(module, torch.tensor(images / 127.5 - 1).float().permute(0, 3, 1, 2)).numpy()
    exact, quick = (PretrainedFeatures(tmp_path, exact=exact, batch_size=2) for exact in (True, False))
    assert_allclose(exact.fit_transform(images), expected, atol=1e-3)
    assert np.linalg.norm(quick.fit_transform(images) - expected) < 0.03 * np.linalg.norm(expected)


def test_odd_shapes_have_features_and_a_damaged_file_is_named(network, paths):
    features = PretrainedFeatures(network).fit(paths)
    odd = [np.zeros((1, 1)), np.ones((3, 5000, 3)), np.ones((3, 3, 4)), Image.new("P", (9, 700))]
    assert np.isfinite(features.transform(odd)).all()
    paths[5].write_text("no image")
    with pytest.raises(ValueError, match=f"{paths[5].name}.*damaged"):
        features.transform(paths)


def test_the_cache_goes_by_content_and_by_network(network, paths, tmp_path):
    def run(images, folder=network):
        totals, features = [], PretrainedFeatures(folder, cache=tmp_path / "cache", batch_size=1)
        with watching(lambda steps, _, total: totals.append(total) or steps):
            return features.fit_transform(images), sum(totals)

    first, n_computed = run(paths[:8])
    assert n_computed == 8
    shutil.copy(paths[1], paths[0])
    again, n_computed = run(paths)
    assert n_computed == 4
    assert_allclose(again[:8], first[[1, *range(1, 8)]])
    write_network(tmp_path / "other", seed=1)
    assert run(paths[1:], tmp_path / "other")[1] == 11
    for database in (tmp_path / "cache").iterdir():
        database.write_text("not a database" * 100)
    with pytest.raises(ValueError, match="Cannot use the cache"):
        run(paths)


def test_a_model_file_names_its_network_and_refuses_another(network, paths, tmp_path):
    features = PretrainedFeatures(network, cache=tmp_path / "cache")
    model = ImageClassifier(features=features).fit(paths, [path.parts[-3] for path in paths])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.features_.network == str(network) and loaded.features_.cache is None
    assert_allclose(loaded.predict_proba(paths), model.predict_proba(paths), atol=0.01)
    assert (tmp_path / "model").stat().st_size < (network / "model.safetensors").stat().st_size / 4
    write_network(network, seed=1)
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        loaded.predict(paths)


def test_a_wrong_network_or_device_gets_a_sentence(network, paths, monkeypatch):
    with pytest.raises(ValueError, match="no device 'abacus'"):
        PretrainedFeatures(network, device="abacus").fit(paths)
    (network / "model.safetensors").write_text("cut short")
    with pytest.raises(ValueError, match="cannot load"):
        PretrainedFeatures(network).fit(paths)
    (network / "model.safetensors").unlink()
    with pytest.raises(ValueError, match="no image network"):
        PretrainedFeatures(network).fit(paths)

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(ValueError, match="could not be downloaded"):
        PretrainedFeatures().fit(paths)


def test_the_command_line_says_which_network_and_what_is_missing(network, paths, capsys, monkeypatch):
    monkeypatch.chdir(network.parent)
    assert main(["fit", "pictures", "--features", "network", "--output", "model"]) == 0
    assert f"pretrained network {network}" in " ".join(capsys.readouterr().out.split())
    monkeypatch.chdir("pictures")
    assert main(["predict", "../model", "."]) == 0
    monkeypatch.setattr(_network, "find_spec", lambda _: None)
    assert main(["predict", "../model", "."]) == 2
    assert "[pretrained] extra" in capsys.readouterr().err


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setattr(_network, "find_spec", lambda _: None)
    with pytest.raises(ModuleNotFoundError, match=r"\[pretrained\] extra"):
        PretrainedFeatures().fit([np.zeros((8, 8))])


@needs_the_extra
def test_importing_loads_none_of_the_extra():
    code = "import sys, stablelearn.vision, stablelearn._cli, stablelearn._files.model; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "transformers", "huggingface_hub"} & set(loaded.split())


@needs_the_extra
@pytest.mark.skipif("STABLELEARN_TEST_NETWORK" not in os.environ, reason="downloads a network")
def test_a_network_from_the_hub_tells_grass_from_snow():
    pictures, features = make_pictures(40, 0.5, seed=0), os.environ["STABLELEARN_TEST_NETWORK"]
    model = ImageClassifier(features=PretrainedFeatures(features))
    model.fit(pictures.images[:20], pictures.contexts[:20])
    assert model.score(pictures.images[20:], pictures.contexts[20:]) >= 0.9

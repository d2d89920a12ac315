"""The ONNX network against a NumPy reference, and the download of its weights."""

import contextlib
import http.server
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import erf, softmax

from mammoview.errors import CancelledError, WeightsError
from mammoview.models import weights
from mammoview.models.dinov2.adapter import ADAPTER_PATH
from mammoview.models.dinov2.network import OUTPUT_LAYERS, Network
from mammoview.sources.synthetic import generate_image


def compute_reference_tokens(image):
    """Return DINOv2's tokens with the adapter, at its native size of 518, where positions need no
    resizing.
    """
    tensors, adapter = load_file(weights.find_weights()), load_file(ADAPTER_PATH)
    for name in tensors:
        if f"{name}.up" in adapter:
            tensors[name] = tensors[name] + np.float32(adapter[f"{name}.up"]) @ adapter[f"{name}.down"]

    def normalize(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    def apply_linear(x, name):
        return (
            x @ tensors[f"{name}.weight"].reshape(len(tensors[f"{name}.bias"]), -1).T
            + tensors[f"{name}.bias"]
        )

    color = (image - np.float32([0.485, 0.456, 0.406])[:, None, None]) / np.float32([0.229, 0.224, 0.225])[
        :, None, None
    ]
    patches = color.reshape(3, 37, 14, 37, 14).transpose(1, 3, 0, 2, 4).reshape(37 * 37, -1)
    x = np.vstack(
        [tensors["embeddings.cls_token"][0], apply_linear(patches, "embeddings.patch_embeddings.projection")]
    )
    x, outputs = x + tensors["embeddings.position_embeddings"][0], []
    for block in range(max(OUTPUT_LAYERS)):
        prefix = f"encoder.layer.{block}."
        h = normalize(x) * tensors[prefix + "norm1.weight"] + tensors[prefix + "norm1.bias"]
        q, k, v = (
            apply_linear(h, f"{prefix}attention.attention.{name}").reshape(-1, 6, 64).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = (softmax(q @ k.swapaxes(1, 2) / 8, axis=-1) @ v).swapaxes(0, 1).reshape(-1, 384)
        x = x + tensors[prefix + "layer_scale1.lambda1"] * apply_linear(
            attended, prefix + "attention.output.dense"
        )
        h = apply_linear(
            normalize(x) * tensors[prefix + "norm2.weight"] + tensors[prefix + "norm2.bias"],
            prefix + "mlp.fc1",
        )
        x = x + tensors[prefix + "layer_scale2.lambda1"] * apply_linear(
            h * (1 + erf(h / 2**0.5)) / 2, prefix + "mlp.fc2"
        )
        if block + 1 in OUTPUT_LAYERS:
            outputs.append(normalize(x)[1:])
    return np.hstack(outputs)


ALL_PATCHES = slice(None)


@pytest.fixture(scope="module")
def network(model):
    return Network(weights.find_weights(), load_file(ADAPTER_PATH))


@pytest.mark.slow
def test_graph_matches_the_numpy_reference(network):
    image = generate_image(1).mammogram.pixels[300:818, :518].astype(np.float32) / 255
    expected = compute_reference_tokens(image)
    assert (
        np.abs(
            Network(weights.find_weights(), load_file(ADAPTER_PATH), quantized=False).compute_tokens(
                image, ALL_PATCHES
            )
            - expected
        ).max()
        < 0.01
    )
    assert (network.compute_tokens(image, ALL_PATCHES) * expected).mean() > 0.97


def test_excluded_patches_have_no_influence(network):
    image = np.random.default_rng(0).random((56, 56), np.float32)
    patch_mask = np.arange(16) % 4 < 2
    changed = np.hstack([image[:, :28], np.ones((56, 28), np.float32)])
    assert np.array_equal(
        network.compute_tokens(image, patch_mask), network.compute_tokens(changed, patch_mask)
    )


@pytest.fixture
def weights_path(model, monkeypatch, tmp_path):
    """The path of the real weights. The cache is redirected to an empty directory."""
    path = weights.find_weights()
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path / "cache"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return path


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on loopback that serves `hub["body"]`, after refusing `hub["failure_count"]` requests."""
    state = {"failure_count": 0}
    monkeypatch.setattr(weights, "RETRY_WAIT_SECONDS", 0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            state["path"] = self.path
            if state["failure_count"]:
                state["failure_count"] -= 1
                self.send_error(403)
                return
            self.send_response(200)
            self.send_header("X-Repo-Commit", weights.MODEL_REVISION)
            self.send_header("ETag", f'"{weights.WEIGHTS_SHA256}"')
            self.send_header("Content-Length", str(len(state["body"])))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(state["body"])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_downloads_the_pinned_revision_with_progress(weights_path, hub):
    hub["body"], steps = weights_path.read_bytes(), []
    weights.download_weights(lambda task, done, total: steps.append((done, total)))
    assert weights.MODEL_REVISION in hub["path"]
    assert weights.find_weights().read_bytes() == hub["body"]
    assert len(steps) > 3 and steps == sorted(steps) and steps[-1] == (88, 88)


def test_a_timeout_too_large_for_a_socket_does_not_break_the_download(weights_path, hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 10**12)
    hub["body"] = weights_path.read_bytes()
    weights.download_weights()
    assert weights.has_weights()


@pytest.mark.parametrize("partial_size", [1000, weights.WEIGHTS_SIZE_BYTES])
def test_unusable_partial_download_is_replaced(weights_path, hub, partial_size):
    """The server ignores the Range header, and a partial file of the full size fails its checksum."""
    hub["body"] = weights_path.read_bytes()
    partial_path = weights.get_cache_directory() / f"{weights.WEIGHTS_FILE_NAME}.part"
    partial_path.parent.mkdir()
    partial_path.write_bytes(bytes(partial_size))
    weights.download_weights()
    assert weights.has_weights() and not partial_path.exists()


def test_a_failed_download_is_attempted_three_times(weights_path, hub):
    hub.update(body=weights_path.read_bytes(), failure_count=5)
    with pytest.raises(WeightsError, match="could not be downloaded"):
        weights.download_weights()
    assert hub["failure_count"] == 2
    weights.download_weights()
    assert weights.has_weights()


def test_a_wrong_or_cancelled_download_is_not_used(weights_path, hub):
    def cancel(*step):
        raise CancelledError

    hub["body"] = weights_path.read_bytes()[:3000]
    with pytest.raises(WeightsError, match="incomplete"):
        weights.download_weights()
    with pytest.raises(CancelledError):
        weights.download_weights(cancel)
    assert not weights.has_weights()


def test_imported_weights_are_verified_and_cached(weights_path, tmp_path):
    with pytest.raises(WeightsError, match="holds no"):
        weights.import_weights(tmp_path)
    (tmp_path / weights.WEIGHTS_FILE_NAME).write_bytes(b"another model")
    with pytest.raises(WeightsError, match="is not facebook/dinov2-small"):
        weights.import_weights(tmp_path)
    assert not weights.has_weights()
    weights.import_weights(weights_path.parent)
    assert weights.has_weights()


@pytest.mark.slow
def test_damaged_graph_is_rebuilt(weights_path):
    image = np.zeros((28, 28), np.float32)
    expected = Network(weights_path, {}).compute_tokens(image, ALL_PATCHES)
    (graph,) = weights.get_cache_directory().glob("*.onnx")
    graph.write_bytes(graph.read_bytes()[:1000])
    assert np.array_equal(Network(weights_path, {}).compute_tokens(image, ALL_PATCHES), expected)
    assert graph.stat().st_size > 1000

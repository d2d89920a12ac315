"""The adapter file, and the network that it tunes."""

import hashlib
import json
import threading
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from weakref import WeakKeyDictionary

from safetensors import safe_open
from safetensors.numpy import load_file

from mammoview.models import weights
from mammoview.models.dinov2 import schema
from mammoview.models.dinov2.frame import Frame
from mammoview.models.dinov2.inference import BreastInference
from mammoview.models.dinov2.network import Network
from mammoview.values import Array
from mammoview.values.segmentation import Anatomy

REVISION = 3
"""The version of the inference code. A test of recorded outputs fails until a change raises it."""
ADAPTER_PATH = Path(str(files("mammoview.resources"))) / "model" / "adapter.safetensors"


class Adapter:
    """An adapter file. The embedder and the detector share it, and so share each forward pass."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._network: Network | None = None
        self._inferences: WeakKeyDictionary[Anatomy, BreastInference] = WeakKeyDictionary()

    @cached_property
    def feature_version(self) -> str:
        """The version of the code, the pretrained weights and the adapter."""
        digest = hashlib.sha256(self._path.read_bytes()).hexdigest()
        return f"learned-{REVISION}-{weights.MODEL_REVISION[:7]}-{digest[:7]}"

    @cached_property
    def tensors(self) -> dict[str, Array]:
        """The low-rank matrices, and the linear maps that follow the network."""
        return load_file(self._path)

    @cached_property
    def metadata(self) -> dict[str, list[str]]:
        """The training patients, and the names of the attribute scores."""
        with safe_open(self._path, "numpy") as file:
            return dict(json.loads(file.metadata()[schema.METADATA_KEY]))

    def load_network(self) -> Network:
        """Return the tuned network, which is loaded once."""
        weights_path = weights.require_weights()
        with self._lock:
            self._network = self._network or Network(weights_path, self.tensors)
            return self._network

    def get_inference(self, anatomy: Anatomy) -> BreastInference:
        """Return the cached forward passes of `anatomy`, which live as long as it does."""
        network = self.load_network()
        if anatomy not in self._inferences:
            self._inferences[anatomy] = BreastInference(Frame.from_anatomy(anatomy), network)
        return self._inferences[anatomy]


@cache
def get_adapter(path: Path) -> Adapter:
    """Return this process's one copy of the adapter at `path`."""
    return Adapter(path)

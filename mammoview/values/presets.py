"""The preprocessing and search presets: the default, and the method of the original paper."""

from dataclasses import dataclass

from mammoview.errors import MammoviewError


@dataclass(frozen=True)
class Preset:
    """The defaults of a search. `pipeline/preset_steps.py` has each preset's preprocessing steps."""

    name: str
    """The identifier in commands and saved settings."""
    title: str
    features: str | None
    """The default feature set. None selects the best one available."""
    detects_candidates: bool
    """Whether the first candidate is the query until the reader selects an ROI."""
    region_represents_image: bool
    """Whether whole images are compared by default, each represented by its one segmented region."""


DEFAULT_PRESET = Preset("default", "Default", None, detects_candidates=True, region_represents_image=False)
PAPER_PRESET = Preset(
    "paper", "Paper's steps", "region", detects_candidates=False, region_represents_image=True
)
PRESETS = {preset.name: preset for preset in (DEFAULT_PRESET, PAPER_PRESET)}


def get_preset(name: str) -> Preset:
    """Return the preset called `name`. Raises `MammoviewError` for an unknown name."""
    if name not in PRESETS:
        raise MammoviewError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]

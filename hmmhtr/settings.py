"""The `Settings` dataclass, its presets, and overrides from TOML files and `--set`. A preset is only values."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal, Self, get_args

import msgspec
from msgspec import Meta

from hmmhtr.common.files import PathLike, read_text_lines
from hmmhtr.data.text import TextRules
from hmmhtr.errors import InputError
from hmmhtr.features.front_end import FeatureSettings
from hmmhtr.lm.estimation import LanguageModelSettings
from hmmhtr.search.decoder import SearchSettings

SearchWeight = Literal["lm_scale", "insertion_penalty", "character_penalty", "unknown_penalty", "beam"]
HybridWeight = Literal["network_weight", "ctc_weight"]
SecondPassWeight = Literal["rescore_weight", "rescore_scale", "rescore_penalty"]

TUNED_SEARCH_SETTINGS: tuple[SearchWeight, ...] = get_args(SearchWeight)
HYBRID_SETTINGS: tuple[HybridWeight, ...] = get_args(HybridWeight)
SECOND_PASS_SETTINGS: tuple[SecondPassWeight, ...] = get_args(SecondPassWeight)
RECOGNITION_SETTINGS = (
    *(field.name for field in fields(SearchSettings)),
    *HYBRID_SETTINGS,
    *("adaptation", "line_context", "tune"),
)
NORMALIZATION_SETTINGS = (
    "frames_per_stroke",
    "stroke_pitch",
    "zone_height",
    "page_normalization",
    "min_frames_per_character",
    "remove_ruling",
    "direction",
)
DEFAULT_PRESET = "strong"
PRESETS: dict[str, dict[str, Any]] = {
    "classic": {},
    "geometric": {"features": "geometric", "states_per_frame": 0.7, "gaussians": 12, "word_order": 2, "lm_scale": 6.0},
    "online": {
        "features": "pen",
        "frames_per_stroke": 3.0,
        "states": 8,
        "gaussians": 32,
        "unit": "word",
        "word_order": 2,
        "vocabulary": 20_000,
        "lm_scale": 12.0,
        "beam": 11.0,
    },
    "strong": {
        "features": "gradient",
        "frames_per_stroke": 5.0,
        "min_frames_per_character": 8.0,
        "stroke_pitch": "density",
        "zone_height": 4.0,
        "page_normalization": True,
        "positional_forms": True,
        "states_per_frame": 0.7,
        "dimensions": 48,
        "semi_tied": True,
        "contexts": True,
        "gaussians": 32,
        "frames_per_gaussian": 40.0,
        "variance_floor": 0.25,
        "training_beam": 100.0,
        "final_passes": 2,
        "distorted_lines": 800,
        "mmi_passes": 1,
        "adaptation": True,
        "line_context": True,
        "open_vocabulary": True,
        "case_variants": True,
        "vocabulary": 150_000,
        "character_order": 8,
        "lm_scale": 20.0,
        "beam": 13.0,
        "optical_lookahead": 1.0,
        "max_active": 1500,
    },
}
PRESETS["hybrid"] = PRESETS["strong"] | {"network": True, "beam": 11.0, "optical_lookahead": 0.0, "max_active": 4000}


@dataclass(frozen=True)
class TrainingSettings:
    skips: bool = True
    variance_floor: Annotated[float, Meta(gt=0, le=1)] = 0.06
    frames_per_gaussian: Annotated[float, Meta(ge=1)] = 20.0
    training_beam: Annotated[float, Meta(gt=0)] = 150.0
    seed: Annotated[int, Meta(ge=0)] = 0
    states: Annotated[int, Meta(ge=0, le=100)] = 0
    states_per_frame: Annotated[float, Meta(ge=0, le=1.5)] = 0.0
    gaussians: Annotated[int, Meta(ge=0, le=1024)] = 0
    dimensions: Annotated[int, Meta(ge=0, le=256)] = 0
    semi_tied: bool = False
    contexts: bool = False
    distorted_lines: Annotated[int, Meta(ge=0)] = 0
    final_passes: Annotated[int, Meta(ge=1, le=100)] = 3
    mmi_passes: Annotated[int, Meta(ge=0, le=100)] = 0


@dataclass(frozen=True)
class Settings(FeatureSettings, TrainingSettings, LanguageModelSettings, SearchSettings, TextRules):
    """All settings. The defaults are the preset `classic`. docs/settings.md describes each field."""

    preset: str = "classic"
    direction: Literal["auto", "ltr", "rtl"] = "auto"
    min_frames_per_character: Annotated[float, Meta(ge=0, le=50)] = 0.0
    network: bool = False
    network_epochs: Annotated[int, Meta(ge=0, le=10_000)] = 0
    network_weight: Annotated[float, Meta(ge=0, le=1)] = 0.4
    ctc_weight: Annotated[float, Meta(ge=0, le=1)] = 0.2
    adaptation: bool = False
    line_context: bool = False
    share_case: bool = False
    noise: bool = False
    positional_forms: bool = False
    inkless: str = ""
    line_types: tuple[str, ...] = ()
    tune: tuple[Literal[SearchWeight, SecondPassWeight, HybridWeight], ...] = (
        *TUNED_SEARCH_SETTINGS,
        *SECOND_PASS_SETTINGS,
        *HYBRID_SETTINGS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features == "pen" and (self.distorted_lines or self.mmi_passes):
            raise InputError("features='pen' does not support distortion. Set distorted_lines and mmi_passes to 0.")
        if self.features == "pen" and self.network:
            raise InputError("the network of a hybrid takes images, also those of pen strokes. Omit features='pen'.")

    @classmethod
    def from_preset(cls, preset: str | None = None, **changes: Any) -> Self:
        """Return the settings of `preset` (default: DEFAULT_PRESET) with `changes` applied."""
        preset = preset or DEFAULT_PRESET
        if not isinstance(preset, str) or preset not in PRESETS:
            raise InputError(f"there is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
        return cls(preset=preset, **PRESETS[preset]).with_changes(changes)

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """Return a validated copy with `changes` applied. A setting in `changes` is fixed, not chosen from data."""
        values = asdict(self)
        for name in changes.keys() - values.keys():
            hint = "".join(f" Did you mean '{match}'?" for match in difflib.get_close_matches(name, values, 1))
            raise InputError(f"there is no setting '{name}'.{hint} docs/settings.md lists them.")
        values["tune"] = [name for name in self.tune if name not in changes]
        if "frames_per_stroke" in changes:
            values["min_frames_per_character"] = 0
        try:
            return msgspec.convert(values | dict(changes), type(self), strict=False)
        except msgspec.ValidationError as error:
            reason, _, field_path = str(error).partition(" - at `$.")
            name = field_path.split("[")[0].rstrip("`")
            prefix = f"the setting {name} cannot be {changes.get(name)!r}: " if name else ""
            raise InputError(f"{prefix}{reason.rstrip('.')}. See docs/settings.md.") from None

    def to_normalization_settings(self) -> Self:
        """Return a copy with only the settings that line normalization depends on, and defaults elsewhere."""
        values = {name: getattr(self, name) for name in NORMALIZATION_SETTINGS}
        return type(self)(features="pen" if self.features == "pen" else "grid", **values)

    def with_search_changes(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes` applied. Raise InputError if one of them would require retraining."""
        updated_settings = self.with_changes(changes)
        for name in changes:
            is_training_setting = name not in (*RECOGNITION_SETTINGS, "line_types")
            if is_training_setting and getattr(updated_settings, name) != getattr(self, name):
                raise InputError(f"the setting {name} is fixed when a model is trained. Train again to change it.")
        return updated_settings


def read_overrides(config_path: PathLike | None, assignments: Iterable[str]) -> dict[str, Any]:
    """Return the settings in the TOML file `config_path`, overridden by the "name=value" `assignments`."""
    try:
        changes = tomllib.loads("\n".join(read_text_lines(config_path))) if config_path else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{config_path} is not valid TOML: {error}.") from None
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set {assignment}: expected name=value.")
        name = name.strip().replace("-", "_")
        changes[name] = _parse_list(name, value) if isinstance(getattr(Settings, name, None), tuple) else value
    return changes


def _parse_list(name: str, value: str) -> list[Any]:
    if not value.startswith("["):
        return [*filter(None, [value] if name == "drop_lines" else value.split(","))]  # a pattern may contain a comma
    try:
        return tomllib.loads(f"list = {value}")["list"]
    except tomllib.TOMLDecodeError:
        raise InputError(f"--set {name}={value}: expected a TOML array, such as ['a', 'b'].") from None

"""The saved format: every tag that a file may hold, and the state that goes with it.

Tags and keys never change their meaning. To add or change one, raise `FORMAT` and migrate.
"""

from typing import NamedTuple

from sksurvssl import estimators, preprocessing
from sksurvssl._leakage import TrainingRecord
from sksurvssl.io import Space

FORMAT = 4


class Layout(NamedTuple):
    """A class, and the attribute that each key of its document sets."""

    kind: type
    attributes: dict[str, str]


def _record(kind: type, *keys: str) -> Layout:
    return Layout(kind, {key: key for key in keys})


#: Dataclasses. A document gives every field, so no default in the code reaches a loaded model.
RECORDS = {
    "schema": _record(preprocessing.Schema, "modalities", "covariates", "probes"),
    "covariates": _record(
        preprocessing.CovariateCoder, "columns", "categories", "centre", "spread", "mean", "scale"
    ),
    "modality": _record(preprocessing.Modality, "name", "grid", "morphometry", "scaling"),
    "grid": _record(
        preprocessing.ImageGrid,
        *("shape", "voxel_size", "source_shape", "source_voxel_size", "level", "level_rule"),
        *("zero", "background", "framing"),
    ),
    "background_rule": _record(
        preprocessing.BackgroundRule, "least_fill", "floor", "widest_gap", "tolerance", "max_voxels"
    ),
    "framing": _record(
        preprocessing.Framing,
        *("anchor", "scan_affine", "affine", "space", "content_centre", "reference"),
        *("doubtful_fit", "failed_fit", "least_coverage", "preference"),
    ),
    "space": _record(Space, "code", "unit"),
    "head_grid": _record(
        preprocessing.HeadGrid,
        *("shape", "side", "warped", "alignment", "tissues", "standards", "level"),
    ),
    "companion_grid": _record(
        preprocessing.CompanionGrid,
        *("shape", "side", "warped", "alignment", "tissues", "standards", "level", "anatomy"),
        "rigid",
    ),
    "thumbnails": _record(preprocessing.Thumbnails, "grid", "shape"),
    "head_alignment": _record(
        preprocessing.HeadAlignment,
        *("background", "level_rule", "search", "contrast", "stripping", "medium", "fine"),
        *("pet_blur", "slice_blur", "sharpness_depth"),
    ),
    "affine_search": _record(
        preprocessing.AffineSearch,
        *("scales", "usual_nods", "rare_nods", "rare_turns", "good_fit", "n_usual_starts"),
        *("n_rare_starts", "n_steps", "shrinking", "n_polishing_steps", "grey_level", "margins"),
        *("ventricle_margin", "brightest", "shading", "darkest_level", "least_variance"),
        *("overshoot", "momentum", "slack"),
    ),
    "contrast_model": _record(
        preprocessing.ContrastModel,
        *("degree", "n_rounds", "grey_level", "brightest", "dark_share", "least_prior"),
        *("outlier_density", "darkest", "fluid_quantile", "purity", "ridge", "widest_bias"),
        "template_dark_share",
    ),
    "warp_level": _record(
        preprocessing.WarpLevel,
        *("n_steps", "least_depth", "step_smoothing", "field_smoothing", "composes"),
        *("step_length", "momentum", "noise"),
    ),
    "rigid_search": _record(
        preprocessing.RigidSearch,
        *("search", "tissues", "blurs", "margin", "flesh_level", "n_starts", "n_rounds"),
        *("n_steps", "ridge"),
    ),
    "standards": _record(
        preprocessing.Standards,
        *("fit", "companion_fit", "coverage", "smallest_ml", "largest_ml", "sharpness"),
        "grey_to_white",
    ),
    "stripping": _record(preprocessing.Stripping, "seed_depth", "n_steps", "closed", "open"),
    "brain_tissues": _record(preprocessing.BrainTissues, "grey_level", "rim"),
    "averaging": _record(preprocessing.Averaging, "side"),
    "head_shares": _record(preprocessing.HeadShares, "side"),
    "dark_and_grey": _record(preprocessing.DarkAndGrey, "darkness"),
    "level_rule": _record(preprocessing.LevelRule, "max_voxels", "n_rounds"),
    "scaling": _record(preprocessing.Scaling, "mean", "weight"),
    "stages": _record(preprocessing.StagePipeline, "stages"),
    "registration": _record(preprocessing.Registration, "method", "template", "level_rule"),
    "splines": _record(
        preprocessing.Splines,
        *("n_steps", "n_knots", "knot_range", "reference_side", "damping"),
        *("bending", "stretching", "shifting"),
    ),
    "demons": _record(
        preprocessing.Demons, "n_steps", "momentum", "smoothing", "smoothing_reach", "noise"
    ),
    "tissue_classes": _record(
        preprocessing.TissueClasses, "centres", "width", "keep_intensity", "max_squared_distance"
    ),
    "modulation": _record(preprocessing.Modulation),
    "downsampling": _record(preprocessing.Downsampling, "factor"),
    "plain_scan": _record(preprocessing.PlainScan),
    "training_record": _record(TrainingRecord, "subjects", "fingerprints"),
    "voxel_features": _record(
        estimators.VoxelFeatures, "mask", "affine", "space", "mean", "scale", "gain", "threshold"
    ),
    "learners": _record(estimators.Group, "blocks", "learners"),
    "pooling": _record(estimators.Pooling, "coef", "intercept"),
}

_COMMON = {
    "column_names": "feature_names_in_",
    "n_columns": "n_features_in_",
    "schema": "schema_",
    "training_record": "record_",
}
_NETWORK = {"backbone": "backbone_", "history": "history_"}

#: The estimators' fitted state, besides their networks. A model may lack some of it.
ESTIMATORS = {
    "pretrainer": Layout(estimators.TESSLPretrainer, _COMMON | _NETWORK),
    "deephit": Layout(
        estimators.DeepHitSurvival,
        _COMMON
        | _NETWORK
        | {
            "knots": "unique_times_",
            "n_causes": "n_causes_",
            "pretrainer": "encoder_",
            "linear_loss": "linear_loss_",
        },
    ),
    "rda": Layout(
        estimators.RandomizedDAEnsemble,
        _COMMON
        | {
            "knots": "unique_times_",
            "limits": "limits_",
            "voxels": "voxels_",
            "groups": "groups_",
            "pooling": "pooling_",
            "importances": "feature_importances_",
            "baseline_hazard": "baseline_hazard_",
        },
    ),
}

#: The tensors of a survival head, besides its hidden layers, and their names in the module.
HEAD = {
    "input_scale": "scale",
    "hazard_weights": "hazard_weights",
    "hazard_baseline": "hazard_baseline",
    "time_shapes": "shapes",
    "shape_weights": "linear",
    "shape_intercept": "intercept",
    "readout": "readout",
    "output_offset": "baseline",
}

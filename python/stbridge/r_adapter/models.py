"""R's entry point to the models. R holds a model as serialized bytes, so that saveRDS keeps it."""

from collections.abc import Callable
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from ..analyses.base_model.model import BaseModel
from ..analyses.domains import subdomains
from ..analyses.graph_models.spot2vector import Spot2vectorModel
from ..analyses.graph_models.star import StarModel
from ..analyses.scviva.model import ScvivaModel
from ..analyses.visgp.model import VisgpModel
from ..core.dataset import SpatialDataset
from ..core.validation import InputError, check_choice, format_install_hint

# The actions that R can apply to each fitted model. Each function takes the model first.
_ACTIONS: dict[type[BaseModel], dict[str, Callable[..., Any]]] = {
    ScvivaModel: {
        "embed": ScvivaModel.embed,
        "annotation": ScvivaModel.create_result,
        "map_query": ScvivaModel.map_query,
        "normalised": ScvivaModel.predict_expression,
        "niche_composition": ScvivaModel.get_niche_composition,
        "niche_state": ScvivaModel.get_niche_state,
        "differential_expression": ScvivaModel.compute_lvm_de,
        "niche_de": ScvivaModel.compute_niche_de,
    },
    VisgpModel: {"embed": VisgpModel.embed, "predict": VisgpModel.predict},
    StarModel: {"embed": StarModel.embed},
    Spot2vectorModel: {
        "embed": Spot2vectorModel.embed,
        "denoise": Spot2vectorModel.denoise,
        "subdomains": subdomains.find_subdomains,
    },
}
_MODEL_CLASSES = {model_class.NAME: model_class for model_class in _ACTIONS}
# These return matrices to R, since a data frame would be converted one column at a time.
_MATRIX_ACTIONS = ("denoise", "predict", "normalised", "niche_composition")
# For an action that returns values per spot, the axis of the spots.
_SPOT_AXES = {"embed": -2, "denoise": 0, "normalised": 0, "niche_composition": 0, "niche_state": 0}


def call_model(
    dataset: SpatialDataset | None = None,
    *,
    kind: str | None = None,
    action: str,
    model: bytes = b"",
    device: str | None = None,
    **options: Any,
) -> Any:
    """Fit or load a model of the class named `kind`, or apply `action` to a serialized `model`."""
    if action in ("load", "save") and not isinstance(options.get("path"), str):
        raise InputError("path must be the name of one file.")
    if action == "load" and kind is None:
        kind = _read_kind(Path(options["path"]))
    model_class = _MODEL_CLASSES[check_choice("kind", kind, _MODEL_CLASSES)]
    if action == "fit":
        assert dataset is not None
        fit_options = {key: options.pop(key) for key in model_class.FIT_OPTIONS if key in options}
        instance = model_class(device=device, **options)
        instance.fit(dataset, **fit_options)
        return _serialize_for_r(instance)
    if action == "check_output_keys":
        assert dataset is not None
        return ScvivaModel.check_output_keys(dataset, **options)
    if action == "load":
        return _serialize_for_r(model_class.load(Path(options["path"]), "cpu"))
    instance = model_class.from_bytes(bytes(model), "model", device)
    if action == "save":
        return instance.save(Path(options["path"]))
    actions = _ACTIONS[model_class]
    function = actions[check_choice("action", action, actions)]
    dataset = dataset and instance.select_fitted_genes(dataset)
    arguments = (instance,) if dataset is None else (instance, dataset)
    try:
        signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise InputError(f"{kind} {error}.") from None
    result = function(*arguments, **options)
    if dataset is not None and action in _SPOT_AXES:
        result = dataset.spot_selection.expand(result, _SPOT_AXES[action])
    if action in _MATRIX_ACTIONS:
        tables = result if isinstance(result, tuple) else [result]
        return {"values": np.stack(tables), "columns": tables[0].columns}
    return _serialize_for_r(result) if isinstance(result, BaseModel) else result


def _read_kind(path: Path) -> str:
    for module in ("torch", "safetensors"):
        if find_spec(module) is None:
            raise InputError(f"A model needs {module}: {format_install_hint('models')}")
    from ..nn.serialization import read_model_kind

    return read_model_kind(path)


def _serialize_for_r(model: BaseModel) -> dict[str, Any]:
    source = model.metadata["source"]
    return {
        "kind": model.NAME,
        "options": model.get_resolved_options(),
        "source": {name: value for name, value in source.items() if value is not None},
        **{name: getattr(model, name) for name in model.R_PROPERTIES},
        "table": model.summarize_fit(),
        "bytes": bytearray(model.to_bytes()),
    }

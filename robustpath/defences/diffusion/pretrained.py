"""Loading diffusers models, and making sure that they are whole."""

from pathlib import Path
from typing import Any

import torch
from diffusers.utils import logging

from robustpath.errors import UserError


def load_model(model: str | Path, subfolder: str | None, *classes: Any) -> Any:
    """From a hub id or a folder, as whichever of `classes` its config names."""
    name = classes[0].load_config(model, subfolder=subfolder)["_class_name"]
    matching = [option for option in classes if option.__name__ == name]
    if not matching:
        raise UserError(f"{model} holds a {name}; name a model with a {classes[0].__name__}")
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # AutoencoderTiny warns about a key that it saves itself
    try:
        loaded, report = matching[0].from_pretrained(
            model, subfolder=subfolder, torch_dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
    if report["missing_keys"]:  # diffusers would only log it
        raise UserError(f"{model} lacks the weight {report['missing_keys'][0]}; fetch or save it again")
    return loaded

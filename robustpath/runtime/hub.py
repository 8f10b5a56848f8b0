"""Asking whether a pretrained model can be had, without fetching it."""

from collections.abc import Iterable
from pathlib import Path

from robustpath.errors import UserError

PATIENCE_SECONDS = 10


def require_model(model: str, files: Iterable[str]) -> None:
    """`model` is a folder, or a hub id whose files are in the cache or on the hub."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError

    for file in files:
        if Path(model).is_dir():
            if not any((Path(model) / name).is_file() for name in (file, f"{file}.index.json")):
                raise UserError(f"the folder {model} has no {file}; save the model there with save_pretrained")
            continue
        try:
            if not isinstance(try_to_load_from_cache(model, file), str):
                get_hf_file_metadata(hf_hub_url(model, file), timeout=PATIENCE_SECONDS)
        except GatedRepoError:
            raise UserError(
                f"{model} is gated; accept its terms on its Hugging Face page, and log in with `hf auth login` or by "
                "setting HF_TOKEN"
            ) from None
        except Exception as error:  # the hub's client raises its own errors, and those of its HTTP library
            raise UserError(
                f"'{model}' is no folder, and its {file} cannot be fetched from the hub ({type(error).__name__}); "
                "check the name, the network and your token, or name a folder that holds the model"
            ) from None

"""A latent diffusion model: an autoencoder, a U-Net and a noise schedule. Both backbones are one of these."""

from pathlib import Path
from typing import Any

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel, UNet2DModel
from safetensors.torch import load_file
from torch import Tensor, nn

from robustpath.defences.diffusion.codec import Codec, load_codec, padded
from robustpath.defences.diffusion.pretrained import load_model
from robustpath.errors import UserError
from robustpath.runtime.weights import save_weights

SIGMA_DATA, TIMESTEP_SCALING = 0.5, 10.0  # as in diffusers' LCMScheduler
PROMPT_FILE = "prompt.safetensors"


class Diffusion(nn.Module):
    """Timesteps are integer tensors with one value for each latent."""

    alphas: Tensor
    prompt: Tensor | None

    def __init__(self, codec: Codec, unet: Any, scheduler: Any, prompt: Tensor | None = None) -> None:
        super().__init__()
        self.codec, self.unet, self.scheduler = codec, unet, scheduler
        if (kind := scheduler.config.prediction_type) not in ("epsilon", "v_prediction"):
            raise UserError(f"the model's scheduler predicts '{kind}'; name one that predicts epsilon or v")
        self.predicts_v = kind == "v_prediction"
        self.register_buffer("alphas", scheduler.alphas_cumprod.clone(), persistent=False)
        self.register_buffer("prompt", prompt, persistent=False)

    def mixture(self, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of the signal and of the noise."""
        alpha = self.alphas[timesteps].view(-1, 1, 1, 1)
        return alpha.sqrt(), (1 - alpha).sqrt()

    def add_noise(self, latents: Tensor, noise: Tensor, timesteps: Tensor) -> Tensor:
        signal, spread = self.mixture(timesteps)
        return signal * latents + spread * noise

    def target(self, latents: Tensor, noise: Tensor, timesteps: Tensor) -> Tensor:
        """What the U-Net should output."""
        signal, spread = self.mixture(timesteps)
        return signal * noise - spread * latents if self.predicts_v else noise

    def prompts(self, count: int) -> dict[str, Tensor]:
        return {} if self.prompt is None else {"encoder_hidden_states": self.prompt.expand(count, -1, -1)}

    def output(self, noisy: Tensor, timesteps: Tensor, **guidance: Any) -> Tensor:
        height, width = noisy.shape[-2:]
        if isinstance(self.unet, UNet2DModel):  # Stable Diffusion's U-Net copes with odd sizes by itself
            noisy = padded(noisy, 2 ** (len(self.unet.config.block_out_channels) - 1))
        output = self.unet(noisy, timesteps, **self.prompts(len(noisy)), **guidance).sample
        return output[..., :height, :width].float()

    def estimate(self, noisy: Tensor, timesteps: Tensor, **guidance: Any) -> tuple[Tensor, Tensor]:
        """The clean latent and the noise, from one U-Net call."""
        output = self.output(noisy, timesteps, **guidance)
        signal, spread = self.mixture(timesteps)
        if self.predicts_v:
            return signal * noisy - spread * output, signal * output + spread * noisy
        return (noisy - spread * output) / signal, output

    def ddim_step(self, noisy: Tensor, timesteps: Tensor, earlier: Tensor) -> Tensor:
        return self.add_noise(*self.estimate(noisy, timesteps), earlier)

    def consistency(self, noisy: Tensor, timesteps: Tensor, **guidance: Any) -> Tensor:
        """f(z_t, t) = c_skip z_t + c_out x0, which is z_t itself at t = 0."""
        scaled = timesteps.view(-1, 1, 1, 1) * TIMESTEP_SCALING
        total = scaled**2 + SIGMA_DATA**2
        return SIGMA_DATA**2 / total * noisy + scaled / total.sqrt() * self.estimate(noisy, timesteps, **guidance)[0]

    def checkpoint_gradients(self) -> None:
        for model in (self.unet, self.codec.vae):
            model.enable_gradient_checkpointing()

    def save(self, folder: Path) -> None:
        self.codec.save(folder)
        self.unet.save_pretrained(folder / "unet")
        self.scheduler.save_pretrained(folder / "scheduler")
        if self.prompt is not None:
            save_weights({"prompt": self.prompt}, folder / PROMPT_FILE)


def load_scheduler(model: str | Path) -> Any:
    # Any of diffusers' schedulers holds the same betas. DDIM's default would clip latents to [-1, 1].
    return DDIMScheduler.from_pretrained(model, subfolder="scheduler", clip_sample=False)


def load_diffusion(folder: Path, resolution: int | None) -> Diffusion:
    unet = load_model(folder, "unet", UNet2DConditionModel, UNet2DModel)
    prompt = load_file(folder / PROMPT_FILE)["prompt"] if isinstance(unet, UNet2DConditionModel) else None
    return Diffusion(load_codec(folder, resolution), unet, load_scheduler(folder), prompt)


def at(timestep: int, latents: Tensor) -> Tensor:
    return torch.full((len(latents),), timestep, device=latents.device)

"""Latent diffusion purifiers: backbones, teacher, distillation and one-step inference."""

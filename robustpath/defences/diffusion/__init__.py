"""Latent diffusion defences: the one-step purifier, and the baselines that share its teacher."""

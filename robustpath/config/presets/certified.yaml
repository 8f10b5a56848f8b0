# Preset `certified`: two ways to a model of which something can be proved, on real colorectal tiles, split by slide.
# docs/parameters.md lists every key. Write an empty section as {}.
# If DVC says that it cannot parse dvc.yaml, `robustpath check` names the mistake in this file.

data:
  source: kather2016
  root:
  size: 64

# `noisy` learns under the noise, which drowns fine detail, so it works at half the size. `plain` never sees noise.
classifiers:
  plain:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    epochs: 8
    keep: last
    lr: 3e-3
    ema: 0.98
    augment: {window: 40}
  noisy:
    arch: resnet18.a1_in1k
    pretrained: true
    options: {cut_after: 2}
    input_size: 32
    epochs: 40
    keep: last
    lr: 3e-3
    ema: 0.98
    label_smoothing: 0
    augment: {stain: 0.1}
    noise: {sigma: 0.75, smoothadv: {radius: 1}}

autoencoder: {steps: 1500, batch_size: 16, downscale: 4, latent_channels: 8}

teacher: {steps: 500, batch_size: 16, max_timestep: 299}

distill: {steps: 2000, batch_size: 16, timestep: 159, pixel_noise: 0.75, guide: 0, semantic: 3}

purifiers:
  sawr: {classifier: plain, sawr: 0.3}
  nosawr: {classifier: plain, sawr: 0}

attacks:
  triage: {method: Triage, eps: 4/255, classifiers: [plain]}

# Proofs by randomised smoothing. A purifier makes each draw several times as costly, so those entries take fewer.
certify:
  noisy: {classifier: noisy, defence: none, sigma: 0.75, attack_tiles: 580}
  sawr: {classifier: plain, defence: sawr, sigma: 0.75, draws: 2000, attack_tiles: 64}
  nosawr: {classifier: plain, defence: nosawr, sigma: 0.75, draws: 2000, attack_tiles: 64}

lab: {changes: []}

"""What can be named in `params.yaml`, and the code behind each name. A new one is a file and a line here.

The code is named in text, so that checking parameters never waits for torch.
"""

SOURCES = {
    "phantom": "robustpath.data.sources.phantom",
    "pathmnist": "robustpath.data.sources.pathmnist",
    "kather2016": "robustpath.data.sources.kather2016",
    "pcam": "robustpath.data.sources.pcam",
    "breakhis": "robustpath.data.sources.breakhis",
    "folder": "robustpath.data.sources.folder",
    "manifest": "robustpath.data.sources.manifest",
}

PERTURBATIONS = {
    "linf": "robustpath.perturbations.linf:Linf",
    "l2": "robustpath.perturbations.l2:L2",
    "stain": "robustpath.perturbations.stain:Stain",
    "other_slide": "robustpath.perturbations.other_slide:OtherSlide",
    "corruption": "robustpath.perturbations.corruption:Corruption",
}
NORMS = ("linf", "l2")  # those that an attack's entry can name

# Each one's title, its function, and MedMNIST-C's setting for PathMNIST at each severity.
SEVERITIES = (1, 2, 3, 4, 5)
_IN, STORED = "robustpath.imaging.corruptions:", "robustpath.imaging.recoding:"
CORRUPTIONS: dict[str, tuple[str, str, tuple[object, ...]]] = {
    "jpeg": ("JPEG", STORED + "jpeg", (50, 30, 15, 10, 7)),
    "pixelate": ("Pixelation", STORED + "pixelate", (0.8, 0.6, 0.4, 0.3, 0.25)),
    "defocus": ("Defocus", _IN + "defocus", (3, 4, 5, 6, 7)),
    "motion": ("Motion blur", _IN + "motion", ((5, 5), (10, 5), (15, 5), (15, 8), (15, 12))),
    "brightness_up": ("Brighter", STORED + "brightness", (1.1, 1.15, 1.2, 1.22, 1.25)),
    "brightness_down": ("Darker", STORED + "brightness", (0.85, 0.8, 0.75, 0.72, 0.7)),
    "contrast_up": ("More contrast", STORED + "contrast", (1.1, 1.2, 1.3, 1.4, 1.6)),
    "contrast_down": ("Less contrast", STORED + "contrast", (0.8, 0.7, 0.6, 0.55, 0.5)),
    "saturation": ("More saturation", _IN + "saturation", (0.05, 0.1, 0.15, 0.2, 0.25)),
    "stain_deposit": ("Stain deposits", _IN + "deposits", (1, 2, 3, 4, 5)),
    "bubble": ("Bubbles", _IN + "bubbles", ((7, 15), (10, 15), (12, 15), (15, 20), (17, 25))),
}
CHANGES = ("stain", "other_slide", *CORRUPTIONS)

# Any other name is looked up in torchattacks.
ATTACKS = {
    "Triage": "robustpath.attacks.triage:Triage",
    "SmallestFlip": "robustpath.attacks.smallest_flip:SmallestFlip",
    "PGD": "robustpath.attacks.pgd:PGD",
    "AutoAttack": "robustpath.attacks.autoattack:AutoAttack",
    "Adaptive": "robustpath.attacks.adaptive:Adaptive",
    "SquareSearch": "robustpath.attacks.square:SquareSearch",
    "WorstStain": "robustpath.attacks.worst_stain:WorstStain",
}

# The class of each kind of defence, and the keys of an entry under `defences` that are its arguments.
DEFENCES = {
    "jpeg": ("robustpath.defences.filters:Jpeg", {"quality"}),
    "blur": ("robustpath.defences.filters:Blur", {"radius"}),
    "noise": ("robustpath.defences.filters:Noise", {"sigma"}),
    "macenko": ("robustpath.defences.normalisers:Macenko", set()),
    "reinhard": ("robustpath.defences.normalisers:Reinhard", set()),
    "autoencoder": ("robustpath.defences.diffusion.round_trip:RoundTrip", set()),
    "teacher": ("robustpath.defences.diffusion.one_step:OneStepPurifier", {"timestep"}),
    "diffpure": ("robustpath.defences.diffusion.diffpure:DiffPure", {"timestep", "steps"}),
}

# The keys whose value may be the path of a user's file.
PATH_KEYS = {"root", "checkpoint", "huggingface", "factory", "encoder", "path", "model", "vae", "controlnet"}

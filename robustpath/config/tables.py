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
}

# Any other name is looked up in torchattacks.
ATTACKS = {
    "Triage": "robustpath.attacks.triage:Triage",
    "SmallestFlip": "robustpath.attacks.smallest_flip:SmallestFlip",
    "PGD": "robustpath.attacks.pgd:PGD",
    "AutoAttack": "robustpath.attacks.autoattack:AutoAttack",
    "Adaptive": "robustpath.attacks.adaptive:Adaptive",
    "SquareSearch": "robustpath.attacks.square:SquareSearch",
}

# The class of each kind of defence, and the keys of an entry under `defences` that are its arguments.
DEFENCES = {
    "jpeg": ("robustpath.defences.filters:Jpeg", {"quality"}),
    "blur": ("robustpath.defences.filters:Blur", {"radius"}),
    "noise": ("robustpath.defences.filters:Noise", {"sigma"}),
    "autoencoder": ("robustpath.defences.diffusion.round_trip:RoundTrip", set()),
    "teacher": ("robustpath.defences.diffusion.one_step:OneStepPurifier", {"timestep"}),
    "diffpure": ("robustpath.defences.diffusion.diffpure:DiffPure", {"timestep", "steps"}),
}

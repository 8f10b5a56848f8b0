"""Presets: `demo.yaml`, with whole sections replaced by those of further files."""

import re
from pathlib import Path

from robustpath.errors import UserError

PRESETS = {
    "demo": [],
    "smoke": ["smoke"],
    "kather": ["kather"],
    "kather-quick": ["kather", "kather-quick"],
    "kather-folds": ["classifier-only", "kather-folds"],
    "kather-seeds": ["kather", "kather-seeds"],
    "kather-tuning": ["kather", "kather-tuning"],
    "robust": ["classifier-only", "robust"],
    "certified": ["classifier-only", "certified"],
    "pathmnist": ["pathmnist"],
    "sawr-paper": ["sawr-paper"],
    "wasa-pathmnist": ["classifier-only", "wasa-pathmnist"],
    "wasa-pcam": ["classifier-only", "wasa-pcam"],
    "wasa-breakhis": ["classifier-only", "wasa-breakhis"],
    "dct-breakhis": ["classifier-only", "dct-breakhis"],
    "own-model": ["classifier-only", "own-model"],
    "harden": ["classifier-only", "own-model", "harden"],
}


def preset_text(name: str) -> str:
    """Works on the text, one paragraph to a section, so that every comment stays where it was written."""
    if name not in PRESETS:
        raise UserError(f"no preset is called '{name}'; choose from: {', '.join(PRESETS)}")
    sections: dict[str, str] = {}
    for layer in ["demo", *PRESETS[name]]:
        for paragraph in (Path(__file__).parent / f"{layer}.yaml").read_text(encoding="utf-8").strip().split("\n\n"):
            match = re.search(r"^(\w+):", paragraph, re.MULTILINE)
            key = match[1] if match else "heading"
            if not paragraph.startswith("#"):  # it keeps the comment of the section that it replaces
                paragraph = "".join(re.findall(r"^#.*\n", sections.get(key, ""), re.MULTILINE)) + paragraph
            sections[key] = paragraph
    return "\n\n".join(sections.values()) + "\n"

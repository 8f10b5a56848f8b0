"""From the name of a method and its settings to an attack."""

from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from robustpath.attacks.base import Attack
from robustpath.attacks.library import LibraryAttack
from robustpath.config.tables import ATTACKS
from robustpath.errors import UserError


def attack_named(method: str, options: dict[str, Any] | None = None, **settings: Any) -> Attack[Any]:
    """One of ours, or else one of torchattacks. A setting that is empty or false is left out."""
    settings, options = {key: value for key, value in settings.items() if value}, options or {}
    name = next((name for name in ATTACKS if name.lower() == method.lower()), None)
    kind = resolve_name(ATTACKS[name]) if name else LibraryAttack
    known = [each.name for each in fields(kind)]
    for key in (*settings, *(options if name else ())):
        if key not in known:
            where = key if key in settings else f"options.{key}"
            raise UserError(f"{where}: {name or method} does not take it; remove it")
    return kind(**settings, **options) if name else LibraryAttack(method, **settings, options=options)

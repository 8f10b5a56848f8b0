import re
from pathlib import Path

import pytest

from robustpath.config.manual import manual
from robustpath.config.presets import PRESETS

CHECKOUT = Path(__file__).parents[1]


def test_the_parameters_page_is_in_step_with_the_schema():
    page = (CHECKOUT / "docs/parameters.md").read_text()
    assert page == manual(), "run: python -m robustpath.config.manual > docs/parameters.md"
    assert "| None |" not in page and all(f"`{preset}`" in page for preset in PRESETS)


@pytest.mark.parametrize(
    "page", sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]), ids=lambda page: page.name
)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target

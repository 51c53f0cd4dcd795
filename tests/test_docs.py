import re
from pathlib import Path

import pytest

from tuner import config
from tuner.config.document import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def built_in_sweeps():
    for page in PAGES:
        for index, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
            if re.search(r"^trainable: [\w\[\], ]+$", block, re.M) and "path" not in block:
                yield pytest.param(block, id=f"{page.name}-{index}")


@pytest.mark.parametrize("block", list(built_in_sweeps()))
def test_sweep_files_in_the_docs_are_valid(block):
    assert config.load(parse(block, "docs").content).space.dimensions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_key_of_the_sweep_file_is_documented():
    text = (ROOT / "docs/sweep-file.md").read_text()
    assert [key for key in config.settings.Settings.model_fields if f"`{key}`" not in text] == []

"""What the manual names exists. `tests/system/test_manual.py` runs its examples."""

import re
import runpy
from pathlib import Path

import pytest
from typer.main import get_command

from fairsid.cli.app import app
from fairsid.workspace.settings import PipelineSettings, flatten

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_params_yaml_and_the_settings_page_are_what_make_settings_writes(tmp_path):
    runpy.run_path(ROOT / "scripts" / "write_settings.py")["main"](tmp_path)
    for name in ("params.yaml", "docs/settings.md"):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text()


@each_page
def test_links_and_scripts_lead_somewhere(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", its).replace(" ", "-") for its in headings]
    for path in re.findall(r"\b(?:benchmarks|scripts|tests|flows)/[\w/]+\.\w+", text):
        assert (ROOT / path).exists()


@each_page
def test_every_named_setting_exists(page):
    known = set(flatten(PipelineSettings().model_dump()))
    sections = "|".join({name.split(".")[0] for name in known})
    named = set(re.findall(rf"(?:`|--set '?)((?:{sections})\.[a-z_]+)[`=]", page.read_text()))
    if page.name == "CHANGELOG.md":
        named -= set(re.findall(r"`([\w.]+)` \| Removed", page.read_text()))
    assert {name for name in named if not name.endswith((".dvc", ".json", ".py"))} <= known


@each_page
def test_every_named_command_has_its_options(page):
    for line in re.findall(r"(?m)^fairsid ([a-z][^\n#&]*)", code(page)):
        command, words = get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for its in command.params for name in (*its.opts, *its.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", line)) <= options, line


def code(page):
    """Its fenced blocks and its inline code, one to a line."""
    text, fence = page.read_text(), r"(?s)```\w*\n(.*?)```"
    return "\n".join(re.findall(fence, text) + re.findall("`([^`]+)`", re.sub(fence, "", text)))

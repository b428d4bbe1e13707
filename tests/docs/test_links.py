"""The manual's links lead somewhere, and it explains every key."""

import re

import pytest

from gangrun.cli.subcommands import SUBCOMMANDS
from support import ROOT, python

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_each_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in ROOT.glob("docs/*.md")) <= 16_000


def test_the_reference_is_what_the_source_says(tmp_path):
    made = python(tmp_path, ROOT / "scripts/make-reference")
    assert made == (ROOT / "docs/reference.md").read_text(), "run scripts/make-reference"


@pytest.mark.parametrize("command", [*SUBCOMMANDS, "paddle", "--ray"])
def test_each_help_has_its_own_example(harness, command):
    assert re.search(rf"examples?:\s+launch {command}\b", harness.command(command, "--help"))


def test_each_key_of_the_run_file_is_named():
    manual = "".join(page.read_text() for page in PAGES)
    keys = re.findall(r"(?m)^key .*?(\w+)$", (ROOT / "tests/data/interface.txt").read_text())
    assert {key for key in keys if not re.search(rf"[`.{{ ]{key}[`:.]", manual)} == set()

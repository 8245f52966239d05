import re
import runpy
import tomllib
from pathlib import Path

import pytest

import densejudge
from densejudge.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_reference_is_that_of_todays_code():
    reference = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["reference"]()
    stored = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert stored == reference, "Run scripts/write_reference.py."


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_packages_the_command_and_the_changelog_have_one_version(capsys):
    for project in ("pyproject.toml", "client/pyproject.toml"):
        declared = tomllib.loads((ROOT / project).read_text())["project"]["version"]
        assert declared == densejudge.__version__
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"densejudge {densejudge.__version__}\n"
    assert f"## {densejudge.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")

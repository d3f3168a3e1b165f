"""The manual's links lead somewhere, and so do the sources' references to it."""

import re

from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *sorted((ROOT / "examples").rglob("*.md"))]
SOURCES = ".ci bench cli cmake examples fuzz include integrations python scripts src tests".split()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub names headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the project, as a path and an anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_links_between_pages():
    assert not [
        f"{page}: {path}#{anchor}" for page in PAGES for path, anchor in links(page) if not exists(path, anchor)
    ]


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links(ROOT / "README.md")}
    assert not {page.resolve() for page in (ROOT / "docs").rglob("*.md")} - listed


def test_references_in_the_sources():
    files = [ROOT / name for name in ("CMakeLists.txt", "Makefile", "pyproject.toml")]
    files += [file for folder in SOURCES for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = {
        (file, path.decode(), anchor.decode())
        for file in files
        if "__pycache__" not in file.parts
        for path, anchor in re.findall(rb"\b(docs/[\w/]+\.md)(?:#([\w-]+))?", file.read_bytes())
    }
    assert named and not [(file, path) for file, path, anchor in named if not exists(ROOT / path, anchor)]

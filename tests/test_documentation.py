"""Checks that the manual's links, anchors and cited repository paths exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
# A cited path is relative to the repository root or to the core package.
PATH_BASES = (ROOT, ROOT / "core" / "groundplan")


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)$", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def get_relative_links(page):
    """Return `(target_path, anchor)` for each relative link in `page`."""
    links = re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def get_cited_paths(page):
    """Return the paths in the inline code of `page` that start with a directory of the repository."""
    spans = re.findall(r"`([^`\n]+)`", read_prose(page))
    words = [word for span in spans for word in span.split()]
    paths = [word for word in words if re.fullmatch(r"\.?\w+/[\w./-]*", word)]
    return [path for path in paths if any((base / path.split("/")[0]).is_dir() for base in PATH_BASES)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_cited_paths_exist(page):
    broken_links = [
        f"{target}#{anchor}"
        for target, anchor in get_relative_links(page)
        if not target.exists() or (anchor and anchor not in get_anchors(target))
    ]
    missing_paths = [
        path for path in get_cited_paths(page) if not any((base / path).exists() for base in PATH_BASES)
    ]
    assert broken_links + missing_paths == []


def test_readme_links_to_every_page():
    linked_pages = {target for target, _ in get_relative_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - linked_pages == set()

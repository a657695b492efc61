"""The manual is true: its examples print what it shows, and its links lead somewhere."""

import re

import pytest

from manual import PAGES, ROOT, with_outputs

FENCE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


@EACH_PAGE
def test_examples_print_what_the_page_shows(page):
    """If a change of the output is meant, run `make outputs` and check the prose around it."""
    assert with_outputs(page) == page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("language", "code", "shown", "printed"),
    [
        ("python", "print(1 + 1)", "3", "2"),
        ("python", "print(1 + 1)", "", "2"),
        ("python", "1 + 1", "2", ""),
        ("python", "import warnings; warnings.warn('careful')", "", "UserWarning: careful"),
        ("sh", "meanfold --help | grep -o Usage", "Help", "Usage"),
    ],
)
def test_a_wrong_output_is_found(language, code, shown, printed, tmp_path):
    def text(output):
        return f"```{language}\n{code}\n```\n" + (f"\n```text\n{output}\n```\n" if output else "")

    page = tmp_path / "page.md"
    page.write_text(text(shown))
    assert with_outputs(page) == text(printed)


def test_a_command_that_fails_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmeanfold inspect nowhere | cat\n```\n")
    with pytest.raises(RuntimeError, match="status 2"):
        with_outputs(page)


def test_every_page_is_in_the_menu_of_the_site():
    menu = re.findall(r"([\w/.-]+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    pages = {page.relative_to(ROOT).as_posix().removeprefix("docs/") for page in PAGES}
    assert pages - set(menu) == set()


@EACH_PAGE
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

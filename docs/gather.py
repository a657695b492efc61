"""Gathers the pages of the site in build/pages: the manual, README, changelog and examples.

Links are written as they work in the repository, and are adapted here.
"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = ROOT / "build" / "pages"


def with_links_of_site(text):
    text = text.replace(r"\|", "|")  # GitHub's tables need the backslash, even in code
    text = re.sub(r'(\]\(|src=")docs/', r"\1", text)
    text = re.sub(r"\]\(((?:\.\./)*examples/\w+\.py)\)", r"](\1.md)", text)
    return re.sub(r"\]\(\.\./((?:\.\./)*(?:README\.md|CHANGELOG\.md|examples/))", r"](\1", text)


def main():
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for name in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, PAGES)
    for page in PAGES.rglob("*.md"):
        page.write_text(with_links_of_site(page.read_text(encoding="utf-8")), encoding="utf-8")

    (PAGES / "examples").mkdir()
    for script in (ROOT / "examples").glob("*.py"):
        text = f"# {script.name}\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        (PAGES / "examples" / f"{script.name}.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()

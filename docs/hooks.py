"""Hooks for MkDocs: the README, the changelog and the examples become pages of the site.

Links are written as they work in the repository, and are adapted here.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    for name in ("README.md", "CHANGELOG.md"):
        text = (ROOT / name).read_text(encoding="utf-8")
        text = re.sub(r'(\]\(|src=")docs/', r"\1", text)
        files.append(File.generated(config, name, content=text))
    for script in (ROOT / "examples").glob("*.py"):
        text = f"# {script.name}\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        files.append(File.generated(config, f"examples/{script.name}.md", content=text))
    return files


def on_page_markdown(markdown, **_):
    markdown = markdown.replace(r"\|", "|")  # GitHub's tables need the backslash, even in code
    markdown = re.sub(r"\]\(((?:\.\./)*examples/\w+\.py)\)", r"](\1.md)", markdown)
    return re.sub(r"\]\(\.\./((?:\.\./)*(?:README\.md|CHANGELOG\.md|examples/))", r"](\1", markdown)

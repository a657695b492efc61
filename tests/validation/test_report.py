"""The summary and the page."""

import base64
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import meanfold as mf
from validation.samples import shops

KEY = r"<b>$\frac{$</b>"
LEVELS = ["<script>go()</script>", "<SCRIPT>go()</SCRIPT>", "$a_b$", "\x1b[31m東京", "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def plots(self):
        """The text of each image."""
        images = [link.partition(",")[2] for link in self.links if link.startswith("data:")]
        return ["".join(ElementTree.fromstring(base64.b64decode(i)).itertext()) for i in images]


@pytest.fixture(scope="module")
def report():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({KEY: rng.choice(LEVELS, 300), "two\nlines\x07": "a"})
    y = pd.Series(rng.choice(["$5 to $9", "_<i>\x01"], 300), name="$y$")
    return mf.audit(mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=10), X, y)


def test_the_page_is_self_contained_and_names_stay_text(report, tmp_path):
    report.to_html(tmp_path / "audit.html")
    html = (tmp_path / "audit.html").read_text(encoding="utf-8")
    page = Page(html)
    assert html == report.to_html()
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert not {"script", "i", "link"} & set(page.tags)
    for name in ("2 of 2 keys leak", KEY, *LEVELS):
        assert name.replace("\x1b", r"\x1b") in page.text
    classes, shrinkage, held_out = page.plots()[:3] if KEY in page.plots()[0] else page.plots()[3:]
    for text in ("ordinal code", KEY, "$5 to $9", r"_<i>\x01"):
        assert text in classes
    assert "rows in level" in shrinkage
    assert "share of $y$" in held_out


def test_the_summary_holds_no_control_character(report):
    assert str(report).replace("\n", "").isprintable()
    assert r"two\nlines\x07" in str(report)
    assert "as leave-one-out" in " ".join(str(report).split())


def test_a_notebook_gets_a_fragment(report):
    page = Page(report._repr_html_())
    assert len(page.plots()) == 6
    assert not {"html", "body"} & set(page.tags)


@pytest.mark.parametrize("kind", ["multiclass", "continuous"])
def test_odd_keys_can_be_plotted(kind):
    X, y = shops(200, kind)
    X = X.assign(id=np.arange(200), nothing=None, tags=[[], ["a", "b"]] * 100)
    keys = ["id", "nothing", "tags", mf.Joint("city", mf.Bins("size"))]
    report = mf.audit(mf.TargetEncoder(keys, stats={"nothing": "count"}, unseen=np.nan), X, y)
    assert len(Page(report.to_html()).plots()) == 12


def test_only_the_page_needs_more_than_the_core():
    script = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in ("pandas", "polars", "matplotlib", "jinja2"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
sys.modules.update(matplotlib=None, jinja2=None)
import pyarrow as pa, meanfold as mf
from sklearn.linear_model import Ridge

rows = pa.table({"city": ["a", "b"] * 30, "y": [0, 1] * 30})
report = mf.audit(mf.TargetEncoder(), rows, "y")
print(report, report.table.num_rows, report._repr_html_())
print(mf.compare({"mean": mf.TargetEncoder()}, rows, "y", Ridge(), 2).num_rows)
report.to_html()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("'city' is too good")
    assert done.stdout.endswith("1 None\n2\n")
    assert 'pip install ".[report]"' in done.stderr

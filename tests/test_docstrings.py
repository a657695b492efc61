"""The API reference is whole: it shows every public name, and describes every parameter."""

import inspect
import pkgutil
import re
from pathlib import Path

import pandas as pd
import pytest

import meanfold as mf
from meanfold import extend

PAGES = (Path(__file__).parent.parent / "docs" / "api").glob("*.md")
DIRECTIVE = re.compile(r"^::: (\S+)\n((?: .*\n)*)", re.MULTILINE)
ESTIMATORS = [mf.TargetEncoder, mf.AutoTargetEncoder, mf.Aggregator]
NO_EXAMPLE = ("meanfold.extend.Context", "meanfold.extend.Evidence")  # that of Statistic has them


def shown_names():
    """Each name on the pages, with whether its signature is shown."""
    for page in PAGES:
        for path, options in DIRECTIVE.findall(page.read_text(encoding="utf-8")):
            yield path, "merge_init_into_class: false" not in options
            owner = pkgutil.resolve_name(path)
            listed = re.search(r"members:(?: \[(.*)\]|((?:\n +- \w+)+))", options)
            for name in re.findall(r"\w+", listed[1] or listed[2]) if listed else ():
                if inspect.isfunction(getattr(owner, name, None)):
                    yield f"{path}.{name}", True


SHOWN = dict(sorted(shown_names()))


def entries(docstring, title):
    """The entries of a section: for each name, its type and its description."""
    section = re.search(rf"^{title}\n-+\n((?:.+\n?)*)", docstring, re.MULTILINE)
    found = re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n .*)*)", section[1] if section else "", re.M)
    return {name.lstrip("*"): (kind, description.strip()) for name, kind, description in found}


def methods(estimator):
    return {
        name: method
        for name, method in inspect.getmembers(estimator, inspect.isfunction)
        if method.__module__.startswith("meanfold.")
        and not name.startswith(("_", "onnx_"))  # the latter are hooks for skl2onnx
    }


def test_every_public_name_is_shown():
    names = [f"{module.__name__}.{name}" for module in (mf, extend) for name in module.__all__]
    assert set(names) <= set(SHOWN)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_method_is_shown(estimator):
    shown = list(map(pkgutil.resolve_name, SHOWN))
    assert len(methods(estimator)) > 15
    for name, method in methods(estimator).items():
        assert method in shown, name


def test_every_method_of_features_is_shown():
    shown = list(map(pkgutil.resolve_name, SHOWN))
    assert [name for name, method in methods(mf.Features).items() if method not in shown] == []


@pytest.mark.parametrize("path", SHOWN)
def test_every_name_has_a_docstring_and_an_example(path):
    public = pkgutil.resolve_name(path)
    is_method = inspect.isfunction(public) and "." in public.__qualname__
    assert public.__doc__
    assert ">>>" in public.__doc__ or is_method or path in NO_EXAMPLE


@pytest.mark.parametrize("path", [path for path, has_signature in SHOWN.items() if has_signature])
def test_the_described_parameters_are_those_of_the_signature(path):
    """Each has an entry of its own, or is named in the text before the sections."""
    public = pkgutil.resolve_name(path)
    if inspect.isclass(public) and issubclass(public, mf.MeanfoldError | Warning):
        public = pkgutil.resolve_name("meanfold.errors.Message")
    docstring, parameters = inspect.getdoc(public), dict(inspect.signature(public).parameters)
    parameters.pop("self", None)
    described = entries(docstring, "Parameters")
    in_the_text = re.findall(r"``(\w+)``", docstring.split("\n---")[0])
    assert set(described) <= set(parameters) <= {*described, *in_the_text}
    for name, (kind, description) in described.items():
        assert description.endswith("."), name
        if ", default=" in kind:
            assert eval(kind.split(", default=")[1]) == parameters[name].default, name
        if kind.startswith("{"):  # the site shows the first choice as the default
            assert eval(kind[1:].split(",")[0]) == parameters[name].default, name


@pytest.mark.parametrize("estimator", [kind(["city"]) for kind in ESTIMATORS], ids=repr)
def test_every_fitted_attribute_is_described(estimator):
    table = pd.DataFrame({"city": ["Oslo", "Rome"] * 5})
    fitted = {
        name for name in dir(estimator.fit(table, [1, 0] * 5)) if re.fullmatch("[a-z].*_", name)
    }
    docstring = inspect.getdoc(estimator)
    described = {name for name, (_, text) in entries(docstring, "Attributes").items() if text}
    assert described - {"notes_"} <= fitted
    assert fitted - {"state_"} <= described | set(re.findall(r"``(\w+)``", docstring))

"""Every example in a docstring, the README and the docs runs, and gives what it shows."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from typing import TypeAliasType

import pytest

import ebbtide as et

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MODULES = [et, *(importlib.import_module(found.name) for found in pkgutil.iter_modules(et.__path__, "ebbtide."))]
DOCSTRINGS = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pytestmark = [
    pytest.mark.usefixtures("elsewhere", "figures"),
    pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning"),
]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(test, names):
    test.globs, report = names, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    if runner.run(test, out=report.append, clear_globs=False).failed:
        pytest.fail("".join(report), pytrace=False)


def parse(text, name, line=0):
    return doctest.DocTestParser().get_doctest(text, {}, name, name, line)


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring_example(docstring):
    names = {"__name__": __name__}
    run(parse(et.__doc__, "ebbtide"), names)
    run(docstring, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples(page):
    """A page's blocks share their names. Test functions that a block defines are called."""
    text, names = page.read_text(), {"__name__": __name__}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "pycon":
            run(parse(block[2], page.name, line), names)
        elif block[1] == "python":
            exec(compile("\n" * line + block[2], page, "exec"), names)
    for name, value in list(names.items()):
        if name.startswith("test_"):
            value()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_names():
    owners = [(f"et.{name}", getattr(et, name)) for name in et.__all__ if not name.startswith("_")]
    for name, owner in owners:
        if inspect.ismodule(owner):
            yield from ((f"{name}.{member}", getattr(owner, member)) for member in owner.__all__)
        else:
            yield name, owner


def test_every_public_name_is_explained():
    unexplained = []
    for name, value in public_names():
        if isinstance(value, TypeAliasType):
            continue
        members = inspect.getmembers(value, lambda member: inspect.isfunction(member) or isinstance(member, property))
        parts = [(f"{name}.{member}", part) for member, part in members if not member.startswith("_")]
        unexplained += [name for name, part in [(name, value), *parts] if not part.__doc__]
        if inspect.isfunction(value) and ">>>" not in value.__doc__:
            unexplained.append(name)
    assert unexplained == []


def test_every_public_call_has_a_signature():
    methods = [method for _, value in public_names() for _, method in inspect.getmembers(value, inspect.isfunction)]
    assert "columns" in inspect.signature(et.Stream.key_by).parameters
    assert all(inspect.signature(method) is not None for method in methods)


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name, _ in public_names() if not re.search(rf"`{name}\b", reference)] == []

"""The cache of compiled templates."""

import sys

import pytest
from jinja2 import DictLoader, Environment

from opcert.reports.formats.html.compiled import CompiledTemplates


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    (tmp_path / "page.py").write_text("")
    return tmp_path / "page.py"


def render(module, template="{{ x }}", autoescape=False):
    loader, cache = DictLoader({"t": template}), CompiledTemplates(module)
    environment = Environment(loader=loader, bytecode_cache=cache, autoescape=autoescape)
    return environment.get_template("t").render(x="<")


def test_a_template_is_compiled_again_only_if_it_or_its_environment_changes(module):
    module.with_name("__pycache__").mkdir()
    assert render(module) == render(module, autoescape=True) == "<"
    module.write_text("autoescape = True")
    assert render(module, autoescape=True) == "&lt;"
    assert render(module, "a{{ x }}", autoescape=True) == "a&lt;"


def test_a_cache_that_is_damaged_or_cannot_be_written_does_no_harm(module):
    assert render(module) == "<"  # there is no folder to write in
    (folder := module.with_name("__pycache__")).mkdir()
    render(module)
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert render(module) == "<"

"""Every code block in the README and the docs runs, every link leads somewhere, and the API page is whole."""

import re
import runpy
from pathlib import Path

import pytest

import autograd_mini as ag
import nn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs_and_its_links_work(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runpy.run_path(str(script))
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.S)
    links = [link for link in re.findall(r"\]\(([^)#]+)", prose) if "://" not in link]
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("package", [ag, nn], ids=lambda package: package.__name__)
def test_every_public_name_exists_and_is_on_the_api_page(package):
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if not re.search(rf"`{name}[`(]", text)] == []
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []

"""Writes docs/benchmarks.md from the cached results. A section with none stays as it is."""

import json
import re
from pathlib import Path

import jinja2
import jinja2.meta
import numpy as np

from benchmarks.common import RESULTS, SETS, load

DOCS = Path(__file__).parents[1] / "docs"


def write_page(measured=()):
    """Also prints the figures of each measurement that is named: as its section, or raw if that lacks others."""
    results = {path.stem: load(path.stem) for path in RESULTS.glob("*.json")}
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {
        "mean": lambda values: float(np.mean(list(values))),
        "a": "{:.3f}".format,
        "ms": lambda value: f"{value:.{0 if value >= 100 else 1 if value >= 2 else 2}f}",
        "x": "{:.1f}×".format,
        "pc": "{:.1%}".format,
        "n": "{:,.0f}".format,
    }
    environment.filters["pooled"] = lambda runs: _pooled(list(runs))
    macros, *templates = _sections(Path(__file__).with_name("page.md.jinja").read_text())
    published = {_heading(section): section for section in _sections((DOCS / "benchmarks.md").read_text())}
    shown = set()
    for template in templates:
        try:
            rendered = environment.from_string(macros + template).render(SETS=SETS, **results)
        except jinja2.UndefinedError:
            continue
        published[_heading(template)] = rendered
        if own := jinja2.meta.find_undeclared_variables(environment.parse(template)).intersection(measured):
            shown |= own
            print(rendered)
    for name in set(measured) - shown:
        print(f"{name}, whose section needs other results too:\n{json.dumps(results[name], indent=1)}")
    (DOCS / "benchmarks.md").write_text("".join(published.get(_heading(template), "") for template in templates))


def _sections(text):
    """What precedes the first heading, and then each heading with its text."""
    return re.split(r"^(?=#+ )", text, flags=re.MULTILINE)


def _heading(section):
    return section.partition("\n")[0]


def _pooled(runs):
    return sum(run["rejected"] for run in runs) / sum(run["good"] for run in runs)

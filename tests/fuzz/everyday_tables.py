"""Reads the tables from which everyday programs are written."""

import collections
import re
from pathlib import Path


def _sections(file):
    """Return the entries under each heading. An entry goes on through its indented lines and its later clauses."""
    text = re.sub(r"(?m)^(#.*)?\n", "", Path(__file__).with_name(file).read_text(encoding="utf-8"))
    parts = re.split(r"(?m)^== (.*)\n", text)[1:]
    entry = r"(?m)^(?:@.*\n)?.+(?:\n(?: |`?else|except|finally).*)*"
    return {heading: re.findall(entry, body) for heading, body in zip(parts[::2], parts[1::2], strict=True)}


def _by_slot(entries):
    slots = collections.defaultdict(list)
    for entry in entries:
        slot, template = re.fullmatch(r"(?s)(?:(\w+): )?(.*)", entry).groups()
        slots[slot or "do"].append(template)
    return dict(slots)


def _by_name(entries):
    """A call such as `random.seed(1)` goes by the name of what it prepares."""
    return {
        re.search(r"(?m)^(?:(?:def|class|import) )?([\w.]+?)(?:\.seed)?(?![\w.])", each)[1]: each for each in entries
    }


FEATURES = {name: _by_slot(entries) for name, entries in _sections("everyday_features.txt").items()}
LEAVES, BASICS = FEATURES.pop("leaves"), FEATURES.pop("basics")
DEFINITIONS, DATA = map(_by_name, _sections("everyday_names.txt").values())

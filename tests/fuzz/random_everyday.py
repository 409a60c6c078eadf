"""Writes short loops of everyday Python, with one to three of the features in `everyday_features.txt` each."""

import contextlib
import re
import sys
import textwrap

from everyday_tables import BASICS, DATA, DEFINITIONS, FEATURES, LEAVES
from parity import PLAIN, RESET
from random_inputs import PRELUDE
from random_states import seeded_globals
from rehearsal import TooLarge, backstage

# A program that is all awkwardness never reaches native code, so these come up less often.
AWKWARD = {"patches", "aliases", "changes during iteration", "changing types", "special methods", "finalizers"}
RAISING_SHARE = 0.1
MOST_LINES_RUN = 15_000
LONGEST_LOOP = 900  # Characters.
DEEPEST = 3
_TRAPS = ["1 // ($when - i)", "risky(i, $when)", "nested_risk(i, $when)"]
_HEADERS = [
    *["for i in range({}):"] * 6,
    "i = -1\nwhile i < {} - 1:\n    i += 1",
    "for i, v in enumerate([1, 300] * (({} + 1) // 2)):",
]
_SCALARS = ["n", "m", "x", "y", "s"]
_PRELUDE_CODE = compile(PRELUDE, "<prelude>", "exec")


def _indent(text):
    return textwrap.indent(text, "    ")


def _weight(template):
    return 1 + template.count(";") ** 0.5


def _mentioned(text):
    return set(re.findall(r"(?<![\w.])(?:np\.random|\w+)", text))


class EverydayWriter:
    def __init__(self, random, features, should_raise=False):
        self.random, self.features = random, [FEATURES[name] for name in features]
        self.steps = random.choice([5, 6, 8, 12, 12, 20, 40])
        self.when = random.randrange(2, self.steps)
        self.form = random.choice(["cell"] * 3 + ["function", "jit"])
        self.traps_left = int(should_raise)

    def pick(self, templates):
        return self.random.choices(templates, map(_weight, templates))[0]

    def expand(self, template, depth=0):
        text = re.sub(r"`(.*?)`", lambda match: self.random.choice(match[1].split(";")), template)

        def filled(match):
            margin = match[1] or ""
            return textwrap.indent(self.fill(match[2], depth), margin) if margin else self.fill(match[2], depth)

        return re.sub(r"(?m)(^ +)?\$([a-z_]+)", filled, text)

    def fill(self, slot, depth):
        if slot == "digit":
            return str(self.random.randrange(10))
        if slot == "when":
            return str(self.when)
        if slot == "outer":
            return "global" if self.form == "cell" else "nonlocal"
        offered = [feature[slot] for feature in self.features if slot in feature]
        if slot == "trap":
            return f"({self.expand(self.pick(self.random.choice([*offered * 3, _TRAPS])), DEEPEST)})"
        if slot == "int" and self.traps_left and self.random.random() < 0.4:
            self.traps_left -= 1
            return self.fill("trap", depth)
        if offered and (slot == "patch" or (depth < DEEPEST and self.random.random() < 0.7 / max(depth, 1))):
            templates = self.random.choice(offered)
        elif slot == "do" or (slot in BASICS and depth < 2 and self.random.random() < 0.3):
            templates = BASICS[slot]
        else:
            templates = LEAVES[slot]
        text = self.expand(self.pick(templates), depth + 1)
        return f"({text})" if slot == "test" and depth else text

    def statement(self, feature):
        """Write a statement that is sure to use the feature."""
        uses = {"int": "n += {}", "float": "x += {}", "ints": "m = sum({})", "test": "if {}:\n    $do", "do": "{}"}
        uses |= {"text": "s = {}[:9]"}
        slots = [slot for slot in uses for _ in feature.get(slot, ())]
        slot = self.random.choice(slots)
        text = self.expand(uses[slot].format(self.pick(feature[slot])), 1)
        return f"if {self.fill('test', 0)}:\n{_indent(text)}" if self.random.random() < 0.12 else text

    def loop(self):
        more = self.random.choices(self.features, k=self.random.randint(0, 2 if len(self.features) < 3 else 0))
        body = [self.statement(feature) for feature in self.features + more]
        body += [self.expand("$do")] * (self.random.random() < 0.4)
        if self.traps_left:
            self.traps_left = 0
            body.append(self.expand("`n += $int + $trap;xs[0] = m = $trap;out.append(($int, $trap))`", 1))
        self.random.shuffle(body)
        return self.random.choice(_HEADERS).format(self.steps) + "\n" + _indent("\n".join(body))

    def needs(self, loop):
        """Return the definitions and the data that a loop names, with those that they name in turn."""
        entries, written = DEFINITIONS | DATA, {}
        wanted = _mentioned(loop) | {"n"}
        while name := min((wanted & entries.keys()) - written.keys(), default=None):
            written[name] = self.expand(entries[name], DEEPEST)
            wanted |= _mentioned(written[name])
        definitions = [f"import {name}" if name in DATA else written[name] for name in DEFINITIONS if name in written]
        return definitions, {name: written[name] for name in DATA if name in written}

    def cells(self, loop):
        definitions, data = self.needs(loop)
        if self.form != "cell":
            used = [name for name in data if name in _mentioned(loop) and "random" not in name and name != "n"]
            local = ["n", *(name for name in used if self.random.random() < (0.9 if name in _SCALARS else 0.6))]
            shared = [name for name in used if name not in local] + re.findall(r"(halve) =", loop)[:1]
            names = ", ".join(local)
            body = [f"global {', '.join(shared)}"] * bool(shared) + [loop, f"return {names}"]
            body[-1] += ", made" * bool(re.search(r"(?m)^    made =", loop))
            definitions.append("@jit\n" * (self.form == "jit") + f"def main({names}):\n" + _indent("\n".join(body)))
            loop = PLAIN * (self.form == "jit") + f"result = main({names})"
        # A second run meets the code of the first, and data that has been used.
        again = [loop] * (self.random.random() < 0.15)
        return [PLAIN + "\n".join(definitions), PLAIN + RESET + "\n".join(data.values()), loop, *again]


@contextlib.contextmanager
def _counting_lines():
    lines, earlier = iter(range(MOST_LINES_RUN)), sys.gettrace()

    def count(frame, event, argument):
        if frame.f_code.co_name != "__del__" and next(lines, None) is None:
            raise TooLarge
        return count

    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(earlier)


def exception_of(cells):
    """Return the first exception that a rehearsal raises, or None. Raise TooLarge if the program runs long."""
    names, errors = {"__name__": "__main__", "jit": lambda function: function}, []
    exec(_PRELUDE_CODE, names)
    codes = [compile(cell, "<rehearsal>", "exec") for cell in cells]
    exec(codes[0], names)
    with _counting_lines():
        for code in codes[1:]:
            try:
                exec(code, names)
            except Exception as error:
                errors.append(error)
    return next(iter(errors), None)


def everyday(random):
    weights = [1 if name in AWKWARD else 2.5 for name in FEATURES]
    should_raise = random.random() < RAISING_SHARE
    with backstage(), seeded_globals():
        while True:
            features = random.choices(list(FEATURES), weights, k=random.choice([1, 1, 2, 2, 3]))
            writer = EverydayWriter(random, features, should_raise)
            if len(loop := writer.loop()) <= LONGEST_LOOP:
                with contextlib.suppress(TooLarge, SyntaxError):  # Python refuses `:=` in some comprehensions.
                    if (exception_of(cells := writer.cells(loop)) is not None) == should_raise:
                        return cells

"""Writes whole programs: a plain cell of inputs, a cell or a function to compile, and sometimes a second run."""

import contextlib
import textwrap
from random import Random

from hypothesis import strategies
from parity import PLAIN, SEPARATOR
from random_chains import chain_sweep
from random_everyday import everyday
from random_expressions import OPERATORS, ExpressionWriter, is_array, is_value
from random_inputs import PRELUDE
from random_sweeps import edge_sweep, layout_sweep
from random_tables import tables
from random_threads import thread_sweep
from random_updates import update_sweep
from rehearsal import Rehearsal, TooLarge, backstage, is_affordable

OPENING = PLAIN + PRELUDE + SEPARATOR  # A cell of its own is parsed once, and not once for each program.
PARAMETERS = "a, b, c, d, x, y"
INTO_OUTPUT = ["add", "multiply", "divide", "maximum", "power", "less", "arctan2"]
RESULTS = ["s", "t", "u", "v", "z"]


def indent(text):
    return textwrap.indent(text, "    ")


class ProgramWriter(ExpressionWriter):
    def __init__(self, random):
        super().__init__(random)
        self.depth = self.loops = self.serial = 0
        self.in_function = False

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def runs(self, *pieces):
        try:
            self.rehearsal.run(*pieces)
        except (Exception, TooLarge):
            return False
        return True

    def simple_statement(self):
        for _ in range(8):
            if self.runs(text := self._simple_form()):
                return text
        return "pass"

    def _simple_form(self):
        depth, array, number = self.pick([1, 1, 2, 2, 3]), self.variable(is_array, "a"), self.pick("xystz")
        name, operator = self.pick(RESULTS * 3 + list("abcxy")), self.pick(OPERATORS)
        is_local = not self.in_function

        def target():
            return f"{array}[{self.key(array)}]"

        def call():
            return self.helper_call(lambda: self.operand(0))

        def swap():
            first, second = self.pick([(self.element(), self.element()), (target(), target()), ("a", "b"), ("x", "y")])
            return f"{first}, {second} = {second}, {first}"

        arrays, scalars = self.array_share, 1 - self.array_share
        return self.one_of(
            [
                (12, lambda: f"{name} = {self.operand(depth)}"),
                (3 * arrays, lambda: f"{array} = {array} {operator} {self.operand(depth - 1)}"),
                (1 + 8 * scalars, lambda: f"{number} {operator}= {self.scalar(depth)}"),
                (4 * arrays, lambda: f"{array} {operator}= {self.operand(depth - 1)}"),
                (5 * arrays, lambda: f"{target()} {self.pick(['', '', operator])}= {self.operand(depth - 1)}"),
                (2 * arrays, lambda: f"{array}[1:] {self.pick(['', operator])}= {array}[:-1] * {self.scalar(0)}"),
                (1 + 5 * scalars, lambda: f"{self.element()} {self.pick(['', operator])}= {self.scalar(depth)}"),
                (1, lambda: f"{name} = {self.pick([target(), array, self.variable(is_value, 'a')])}"),
                (1, lambda: f"{name}, {self.pick(RESULTS)} = {self.operand(1)}, {self.operand(1)}"),
                (0.4, lambda: f"{name} = {self.pick([self.element(), target(), 'z'])} = {self.operand(1)}"),
                (0.4, lambda: f"{name} = {self.pick(['({}, {})', '[{}, {}]']).format(self.operand(1), array)}"),
                (0.4, lambda: f"s, t = {self.pick([array, 'items', f'divmod({self.operand(0)}, {self.scalar(0)})'])}"),
                (0.7, swap),
                (0.3, lambda: f"{array}.fill({self.scalar(1)})"),
                (1, lambda: f"log.append({self.operand(1)})"),
                (0.5, lambda: f"print({self.scalar(1)})"),
                (0.3, lambda: f"box.{self.pick('pq')} = {self.operand(1)}"),
                (0.6, lambda: f"np.{self.pick(INTO_OUTPUT)}({self.operand(1)}, {self.operand(0)}, out={array})"),
                (0.6, lambda: f"np.add.at({array}, {self.key(array)}, {self.operand(0)})"),
                (0.5 * is_local, lambda: f"globals()['{self.pick('abxyst')}'] = {self.operand(0)}"),
                (2 * bool(self.helpers), call),
                (bool(self.helpers), lambda: f"{name} = (w := {call()}) {operator} {self.operand(0)}"),
            ]
        )

    def block(self, most=3):
        self.depth += 1
        text = "\n".join(self.statement() for _ in range(self.random.randint(1, most)))
        self.depth -= 1
        return indent(text)

    def statement(self):
        if self.depth >= 3:
            return self.simple_statement()
        may_loop = self.loops < (1 if self.inputs.scale == "large" else 3)
        ignoring = self.pick(["all='ignore'"] * 4 + ["all='raise'", "over='raise'", "divide='ignore'", "under='warn'"])
        return self.one_of(
            [
                (12, self.simple_statement),
                (may_loop * (1.5 if self.loops else 4), self.loop),
                (2 if self.loops else 0.7, self.branch),
                (1.2 * bool(self.loops), self.jump),
                (0.5, lambda: f"with np.errstate({ignoring}):\n{self.block()}"),
                (0.3, lambda: f"try:\n{self.block()}\nexcept Exception as error:\n    log.append(repr(error))"),
            ]
        )

    def branch(self):
        text = f"if {self.condition()}:\n{self.block(2)}"
        return f"{text}\nelse:\n{self.block(2)}" if self.chance(0.5) else text

    def jump(self):
        counter = self.pick(self.counters or ["k"])
        actions = ["break", "continue"] * 3 + [f"return {self.operand(0)}"] * 2 * self.in_function
        if self.chance(0.8):
            return f"if {self.condition()}:\n    {self.pick(actions)}"
        failures = [f"assert {counter} < 3, {counter}", f"s = 1 // ({counter} - 3)", f"t = items[{counter}]"]
        return self.pick([*failures, f"if {counter} == 2:\n    raise ValueError({counter})"])

    def loop(self):
        counter, item, source = self.fresh("i"), self.fresh("e"), self.variable(is_array, "items")
        is_long = not self.loops and self.array_share < 0.2 and self.chance(0.2)
        steps = self.pick([70, 600] if is_long else [0, 1, 2, 3, 4, 5, 5, 6, 7, 11])
        source = self.pick([f"{source}[:12]", f"{source}[:12]", "items"])
        ranges = [str(steps)] * 3 + [f"1, {steps}", f"{steps}, -1, -2", f"{self.pick(self.counters or ['k'])}, 5"]
        header = self.one_of(
            [
                (7, lambda: f"for {counter} in range({self.pick(ranges)}):"),
                (2, lambda: f"{counter} = 0\nwhile {counter} < {steps}:\n    {counter} += 1"),
                (1, lambda: f"{counter} = 0\nwhile {counter} < {steps} and {self.condition()}:\n    {counter} += 1"),
                (1.5, lambda: f"for {counter}, {item} in enumerate({source}):"),
                (0.7, lambda: f"for {counter}, {item} in zip(range({steps}), {source}):"),
                (0.4, lambda: f"for {counter}, {item} in itertools.product(range({self.pick(ranges)}), range(k)):"),
                (0.3, lambda: f"for {item}, {counter} in np.ndindex({self.pick(['2, 3', '(k, 2)', '2, k - 1'])}):"),
                (0.7, lambda: f"{counter} = 1\nfor {item} in {self.pick([source, f'reversed({source})'])}:"),
            ]
        )
        self.rehearsal.names[counter] = 1
        if not self.runs(f"{header}\n    break"):
            return self.simple_statement()
        self.counters.append(counter)
        self.loops += 1
        body = self.block(4)
        self.loops -= 1
        self.counters.pop()
        return f"{header}\n{body}" + (f"\nelse:\n{self.block(1)}" if self.chance(0.1) else "")

    @contextlib.contextmanager
    def function_scope(self, **parameters):
        """Write a function's body with some values for its parameters, and then forget its variables."""
        names, was_in_function = dict(self.rehearsal.names), self.in_function
        for name, text in parameters.items():
            self.runs(f"{name} = {text}")
        self.in_function = True
        yield
        self.in_function = was_in_function
        self.rehearsal.names.clear()
        self.rehearsal.names.update(names)

    def helper(self):
        name, kind = self.fresh("f"), self.pick(["pure", "pure", "body", "body", "recursive", "closure", "global"])
        with self.function_scope(p=self.operand(0), q=self.scalar(0)):
            result, default = f"(p {self.pick(OPERATORS[:14])} {self.operand(1)})", self.inputs.number()
            if kind == "pure":
                text = self.pick([f"def {name}(p, q={default}):\n    return", f"{name} = lambda p, q=2:"])
                text += f" {result}"
            elif kind == "body":
                change = self.pick(["p += q", "p[...] = q", "q = q * 2", "p = p * q", "log.append(q)"])
                body = f"    {change if self.runs(change) else 'pass'}\n{self.block()}"
                start = f"{', '.join(RESULTS)} = 0, 1, 0.5, 2, 0.0"
                outer = ", ".join(f"{each}={each}" for each in "abcdxy")
                text = f"def {name}(p, q={default}, *, {outer}):\n    {start}\n{body}\n    return {self.operand(1)}"
            elif kind == "recursive":
                text = f"def {name}(p, q=1, n=3):\n    if n <= 0:\n        return p\n"
                text += f"    return {name}({result}, q, n - 1) {self.pick(OPERATORS[:14])} {self.scalar(1)}"
            elif kind == "closure":
                text = f"def make(q):\n    def inner(p):\n        return {result} * q\n    return inner\n"
                text += f"{name} = make({default})"
            else:
                rebound = self.pick("abxy")
                text = f"def {name}(p, q=1):\n    global {rebound}\n    {rebound} = {result}\n    return q"
        if self.runs(text):
            self.helpers[name] = [1] if kind == "closure" else [1, 2]
        return text

    def body(self, setup):
        """Write statements one by one, and play the program so far after each. Few of those that raise are kept."""
        writers = [self.statement] * self.random.randint(1, 4) + [self.loop] * self.chance(0.8)
        statements = []
        self.replay(setup, statements)
        for write in self.random.sample(writers, len(writers)):
            for _ in range(5):
                text = write()
                if self.replay(setup, [*statements, text]):
                    statements.append(text)
                    break
                if self.chance(0.12):
                    return [*statements, text]
                self.replay(setup, statements)
        return statements or ["pass"]

    def replay(self, setup, statements):
        self.rehearsal = Rehearsal()
        return self.runs(*setup) and self.runs(*(each.replace("return ", "") for each in statements))

    def cells(self):
        """Return each cell as a list of its statements."""
        setup = [*self.inputs.assignments(), f"{', '.join(RESULTS)} = 0, 1, 0.5, 2, 0.0"]
        self.rehearsal.run(*setup)
        setup += [self.helper() for _ in range(self.pick([0, 0, 1, 2]))]
        if self.inputs.is_wild and self.chance(0.5):
            setup.append("np.seterr(all='ignore')")
        form = self.pick(["cell"] * 4 + ["function", "jit"])
        self.in_function = form != "cell"
        cell = self.body(setup)
        if self.in_function:
            names = f"{PARAMETERS}, {', '.join(RESULTS)}"
            body = indent("\n".join([*cell, f"return {names}"]))
            setup.append("@jit\n" * (form == "jit") + f"def main({names}):\n{body}")
            cell = [PLAIN * (form == "jit") + f"result = main({names})"]
        cells = [[PLAIN.strip(), *setup], cell]
        if self.chance(0.2):
            changes = self.random.sample(self.inputs.assignments()[:7], 2)
            cells += [[PLAIN.strip(), *changes], cell]
        return cells


def free_form(random):
    with backstage():
        while True:
            with contextlib.suppress(TooLarge):
                if is_affordable(cells := ProgramWriter(random).cells()):
                    return ["\n".join(cell) for cell in cells]


KINDS = {
    "free": free_form,
    "edges": edge_sweep,
    "layouts": layout_sweep,
    "updates": update_sweep,
    "chains": chain_sweep,
    "threads": thread_sweep,
    "everyday": everyday,
    "tables": tables,
}


def programs(kinds, salt):
    """Hypothesis gives only the randomness: a failure is shrunk by its syntax, which also works after a crash."""

    def write(drawn):
        random = Random(f"{salt} {drawn.random()}")  # Hypothesis favours a few seeds, so batches would repeat programs.
        return OPENING + SEPARATOR.join(f"{cell}\n" for cell in KINDS[random.choice(kinds)](random))

    return strategies.randoms(use_true_random=True).map(write)

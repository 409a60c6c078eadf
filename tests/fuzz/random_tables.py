"""Writes programs over pandas' rows, elements and columns, and over structured arrays, dates and memory maps."""

import textwrap

from parity import PLAIN

HELPERS = """\
import tempfile
import pandas as pd
from pandas.core.computation import expressions as pandas_expressions
pandas_expressions._MIN_ELEMENTS = 0
pd.set_option("compute.use_numexpr", {accelerated}, "compute.use_bottleneck", {accelerated})
if pd.__version__ < "3":
    pd.set_option("mode.copy_on_write", {copy_on_write})
def dates(n, seed, unit="s", wild=False):
    made = np.datetime64("2020-01-01", unit) + (abs(values(n, "i8", seed)).cumsum() * 700).astype(f"m8[{{unit}}]")
    made[1::7] = np.datetime64("NaT", unit) if wild else made[1::7]
    return made
def texts(n, seed, wild=False):
    return [None if wild and k == 3 else "abc"[k % 3] for k in abs(values(n, "i8", seed)).tolist()]
def mapped(array):
    made = np.memmap(tempfile.TemporaryFile(), array.dtype, "w+", shape=array.shape)
    made[...] = array
    return made"""
SIZES = [0, 1, 2, 5, 24, 24, 24, 30, 30, 41, 41]
INDEXES = {
    "None": "int",
    "range(n)": "int",
    "range(5, 5 + n)": "int",
    "np.arange(n) + 2": "int",
    "range(2 * n, 0, -2)": "int",
    "np.random.default_rng(3).permutation(n)": "int",
    "np.arange(n) // 2": "int",
    "np.arange(n) ** 2": "int",
    "np.arange(n) * 1.0": "other",
    "[f'r{k}' for k in range(n)]": "other",
    "pd.date_range('2021-03-01', periods=n, freq='7h')": "date",
    "pd.date_range('2021-03-27', periods=n, freq='5h', tz='UTC')": "date",
    "pd.MultiIndex.from_arrays([np.arange(n) // 3, np.arange(n) % 3])": "other",
}
USUAL_DTYPES = ["f8", "f8", "f8", "i8", "i8", "?"]
RARE_DTYPES = ["f4", "i4", "u1", "u8", "i1", "c16"]
ODD_COLUMNS = [
    "pd.Categorical(texts(n, 1))",
    "pd.array(values(n, 'i8', 1), dtype='Int64')",
    "np.array([k if k % 2 else k / 2 for k in range(n)], object)",
    "pd.array(texts(n, 2, True), dtype='string')",
]
ALIASES = [
    "held = df['a']",
    "held = df.copy(deep=False)",
    "held = df.iloc[1:]",
    "held = df['b'].to_numpy()[:]",
    "df['a'].name = 'renamed'",
    "df = df.copy()",
    "whole = df\ndf = whole.iloc[1:]",
    "whole = df\ndf = whole[whole['a'] > -9]",
    "df.attrs['unit'] = 'm'",
    "df.index.name = 'key'",
    "df = type('Frame', (pd.DataFrame,), {})(df)",
]
FUNCTIONS = ["np.log", "np.exp", "np.sqrt", "np.abs", "abs", "np.sign", "np.isnan", "-"]
VALUES = ["0", "1", "-3", "2.0", "0.5", "np.nan", "True", "2**60", "np.float32(1.5)", "np.int64(4)", "'x'", "None"]


class TableWriter:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.numbers, self.others, self.index_kind = ["a", "b", "c"], [], "int"

    def chance(self, share):
        return self.random.random() < share

    def seed(self):
        return self.random.randrange(99)

    def frame(self):
        wild, is_uniform = self.chance(0.3), self.chance(0.25)
        dtypes = [
            "f8",
            *("f8" if is_uniform else self.pick(RARE_DTYPES if self.chance(0.1) else USUAL_DTYPES) for _ in "bc"),
        ]
        columns = {
            name: f"values(n, {dtype!r}, {self.seed()}, {wild})" for name, dtype in zip("abc", dtypes, strict=True)
        }
        if not is_uniform:
            extra = {
                "s": f"texts(n, {self.seed()}, {wild})",
                "t": f"dates(n, 4, {self.pick(['s', 's', 'ms', 'ns'])!r}, {wild})",
                "o": self.pick(ODD_COLUMNS),
            }
            self.others = [name for name in extra if self.chance(0.08 if name == "o" else 0.3)]
            columns |= {name: extra[name] for name in self.others}
        index = self.pick(["None"] * 4 + list(INDEXES))
        self.index_kind = INDEXES[index]
        lines = [
            f"n = {self.pick(SIZES)}",
            f"df = pd.DataFrame({{{', '.join(f'{name!r}: {text}' for name, text in columns.items())}}}, index={index})",
            "ser = df['a'].copy()",
            *(self.pick(ALIASES) for _ in range(self.pick([0, 0, 0, 1, 2]))),
            "total, count, kept, best, name = 0.0, 0, [], None, 'b'",
        ]
        return "\n".join(lines)

    def column(self):
        return self.pick(self.numbers) if self.chance(0.99) else "missing"

    def field(self, row, form):
        name = self.column()
        if form == "tuple":
            return self.pick([f"{row}.{name}"] * 3 + [f"{row}[{self.pick([1, 2, -1])}]"])
        return self.pick([f"{row}[{name!r}]"] * 4 + [f"{row}.{name}", f"{row}[name]"])

    def formula(self, atom):
        return self.pick(
            [
                lambda: atom(),
                lambda: f"{atom()} * 2 + {atom()}",
                lambda: f"{atom()} - {atom()} / 3",
                lambda: f"max({atom()}, {atom()})",
                lambda: f"({atom()} if {atom()} > 1 else 0)",
                lambda: f"abs({atom()}) ** 0.5",
            ]
        )()

    def body(self, atom, special):
        usual = [
            lambda: f"total += {self.formula(atom)}",
            lambda: f"kept.append({self.formula(atom)})",
            lambda: f"last = {atom()}",
            lambda: f"if {atom()} > {atom()}:\n    count += 1",
            lambda: (
                f"if count == 19 and {atom()} > 2:\n    {self.pick(['break', 'continue', 'print(count)', '1 / 0'])}"
            ),
            lambda: f"total += opaque({atom()})",
        ]
        lines = [
            self.pick(special)() if self.chance(0.5) else self.pick(usual[: self.pick([5, 5, 6])])()
            for _ in range(self.random.randint(1, 4))
        ]
        return textwrap.indent("\n".join(["count += 1", *lines]), "    ")

    def value(self, atom):
        return self.pick(VALUES) if self.chance(0.25) else self.pick(["count", "total", self.formula(atom)])

    def other_uses(self, read):
        uses = []
        if "s" in self.others:
            uses += [lambda: f"if {read('s')} == 'a':\n    total += 1", lambda: f"kept.append({read('s')})"]
        if "t" in self.others:
            uses += [
                lambda: f"kept.append({read('t')})",
                lambda: f"total += (start - {read('t')}).{self.pick(['days', 'total_seconds()', 'seconds'])}",
                lambda: f"start {self.pick(['= ', '+= start - '])}{read('t')}",
                lambda: f"total += {read('t')}.{self.pick(['hour', 'weekday()', 'minute', 'day'])}",
                lambda: f"if {read('t')} > start:\n    kept.append({read('t')} - start)",
            ]
        return uses + [lambda: f"kept.append({read('o')})"] * ("o" in self.others)

    def row_loop(self):
        form = self.pick(["series", "tuple"])
        if form == "series":
            label, head = self.pick(["key", "row.name"]), ("key, row", "df.iterrows()")
        else:
            label, head = "row.Index", ("row", self.pick(["df.itertuples()", "df.itertuples(name='Bar')"]))
        if self.chance(0.2):
            head = f"k, ({head[0]})", self.pick(["enumerate(%s)", "zip(range(30), %s)"]) % head[1]

        def atom():
            return self.field("row", form)

        special = [
            lambda: f"kept.append({label})",
            lambda: f"if best is None or {atom()} > {self.field('best', form)}:\n    best = row",
            lambda: f"if best is not None:\n    total += {self.field('best', form)}\nbest = row",
            lambda: f"df.{self.pick(['loc', 'at'])}[{label}, {self.column()!r}] = {self.value(atom)}",
            lambda: f"df.iat[min(count, n - 1), 0] = {self.value(atom)}",
            lambda: f"if count == 20:\n    {self.pick(rare)}",
            lambda: f"pair = ({self.pick(['row', 'best', label])}, {atom()})",
            *self.other_uses(lambda name: f"row.{name}"),
        ]
        rare = [
            "kept.append(row)",
            "row['a'] = 7",
            "df['new'] = 1",
            "kept.append(isinstance(row, tuple))",
            "print(len(row))",
        ]
        rare += [
            "df.iloc[-1, -1] = df.iloc[0, -1]",
            "kept.append(row is best)",
            "df = df.iloc[:3]",
            "kept.append((row, 1))",
        ]
        return f"for {head[0]} in {head[1]}:\n{self.body(atom, special)}"

    def value_loop(self):
        names = ["a", "b", *self.others]
        head = self.pick(
            [
                f"x, y, z in zip(df['a'], df.{self.column()}, df[{self.pick(names)!r}])",
                "x, y, z in zip(ser, df.b, df.index)",
                "z, x, y in df[['a', 'b']].itertuples()",
                "x, y, z in df[['a', 'b', 'c']].itertuples(index=False, name=None)",
                "y, x in enumerate(df.c)",
            ]
        )

        def atom():
            return self.pick("xy")

        special = [
            lambda: "kept.append(z)" if "z" in head.partition(" in ")[0] else "pass",
            lambda: f"ser.iloc[min(count, n - 1)] = {self.value(atom)}",
            lambda: f"df.iat[min(count, n - 1), {self.pick([0, 1, -1])}] = {self.value(atom)}",
        ]
        if self.chance(0.2):
            return f"kept = [{self.formula(atom)} for {head}]"
        return f"for {head}:\n{self.body(atom, special)}"

    def element_loop(self):
        head, label = self.pick([("i in range(1, len(df))", "i"), ("i, key in enumerate(df.index)", "key")])
        label = label if self.index_kind == "int" or label == "key" else "df.index[i]"

        def target(name=None):
            name, position = name or self.column(), self.pick(["i", "i", "i - 1", "-1"])
            return self.pick(
                [
                    f"df.loc[{label}, {name!r}]",
                    f"df.at[{label}, {name!r}]",
                    f"df.loc[{label}, name]",
                    f"df.{self.pick(['iloc', 'iat'])}[{position}, {self.pick([0, 1, 2, -1])}]",
                    self.pick([f"ser[{label}]", f"ser.iloc[{position}]", f"ser.at[{label}]"]),
                ]
            )

        def chained(name=None):
            name = name or self.column()
            return self.pick(
                [
                    f"df[{name!r}].iloc[i]",
                    f"df.{name}[{label}]",
                    f"df[{name!r}].values[i - 1]",
                    f"df.iloc[i][{name!r}]",
                    f"df.loc[{label}][{name!r}]",
                ]
            )

        def atom():
            return self.pick([target, chained, chained])()

        rare = [
            "held = df['a']",
            "df['a'] = df['a'] * 2",
            "df = df.copy()",
            "opaque(df).iat[0, 0] = 5.0",
            "kept.append(opaque(df)['a'])",
            "df.index = df.index[::-1]",
        ]
        special = [
            *[lambda: f"{target()} = {self.value(atom)}"] * 4,
            lambda: f"{target()} += {self.value(atom)}",
            lambda: (
                f"{chained()} = {self.pick(['1', 'opaque(2.0)'])}" if self.chance(0.3) else "count += df.shape[0] * 0"
            ),
            lambda: f"if count == 20:\n    {self.pick(rare)}",
            *self.other_uses(lambda name: self.pick([f"df.loc[{label}, {name!r}]", f"df[{name!r}].iloc[i]"])),
        ]
        return f"for {head}:\n{self.body(atom, special)}"

    def mapping(self):
        is_frame = self.chance(0.65)

        def atom():
            return self.field("row", "series") if is_frame else "row"

        special = [lambda: f"if {atom()} > 2.5:\n    return {self.pick([*VALUES, '(1, 2)', '[1]'])}"]
        if is_frame:
            special += [lambda: "kept.append(row.name)", *self.other_uses(lambda name: f"row[{name!r}]")]
            special += [lambda: self.pick(["kept.append(row)", "row['a'] = 1.0", "total += second(row)"])]
        body = self.body(atom, special).replace("break", "pass").replace("continue", "pass")
        result = self.pick(
            [self.formula(atom)] * 5 + [f"({atom()}, k)", f"pd.Series({{'p': {atom()}}})", f"{atom()} > k"]
        )
        function = f"def f(row, k=2):\n    global total, count, start\n{body}\n    return {result}"
        callee = self.pick(["f", "f", f"lambda row, k=1: {self.formula(atom)}"])
        extra = self.pick(["", "", ", args=(3,)"])
        series = f"df[{self.column()!r}]"
        call = (
            f"df.apply({callee}, axis=1{extra})"
            if is_frame
            else self.pick([f"{series}.apply({callee}{extra})", f"{series}.map({callee})"])
        )
        return f"def second(r):\n    return r['b']\n{function}\n{self.pick(['made', 'df[name]'])} = {call}"

    def series(self, depth):
        if not depth:
            return self.pick([f"df[{self.column()!r}]"] * 4 + [f"df.{self.column()}", "ser", "df[name]", "other"])

        def operand():
            scalar = self.pick(
                ["2", "0.5", "0", "-1", "total", "count", "np.float64(3)", "np.int64(2)", "np.nan", "df.a.mean()"]
            )
            return scalar if self.chance(0.3) else self.series(self.random.randrange(depth))

        first, relation = self.series(depth - 1), self.pick(["<=", "==", "!="])
        return self.pick(
            [
                *[lambda: f"({first} {self.pick('++--**/')} {operand()})"] * 4,
                lambda: f"({operand()} {self.pick(['+', '-', '*', '/', '**', '//', '%'])} {first})",
                lambda: f"({first} ** {self.pick(['2', '0.5', '3', '-1'])})",
                lambda: f"(({first} > {operand()}) {self.pick('&|^*')} ~({self.series(0)} {relation} 1))",
                lambda: f"{self.pick(FUNCTIONS)}({first})",
                lambda: f"np.{self.pick(['maximum', 'minimum', 'hypot'])}({first}, {operand()})",
                lambda: f"({self.series(0)} * np.where({first} > 0, {operand()}, {operand()}))",
                lambda: (
                    f"{first}.{self.pick(['shift', 'diff'])}({self.pick(['', '1', '2', '-1', '0', '30', 'periods=3'])})"
                ),
                lambda: f"{first}.clip({self.pick(['0, 2', '-1.5, 1.5', 'lower=0', 'upper=1.0', '2, 1', 'np.nan'])})",
                lambda: f"{first}.abs()",
            ]
        )()

    def arithmetic(self):
        other = self.pick(
            ["df['b'] * 2", "df['a'].rename(None)", "df['a'].iloc[::-1]", "pd.Series(np.ones(n))", "df.a.rename(3)"]
        )
        lines = [
            f"{self.pick(['made', 'ser', 'df[name]', 'df[name * 2]'])} = {self.series(self.random.randint(1, 3))}"
            for _ in range(self.random.randint(1, 3))
        ]
        if self.chance(0.3):
            lines.append(f"picked = np.where({self.series(1)} > 1, {self.series(1)}, -1)")
        if self.chance(0.2):
            lines = ["for step in range(20):", *(f"    {line}" for line in lines)]
        return "\n".join([f"other = {other}", *lines])

    def arrays(self):
        unit, wild = self.pick(["s", "ms", "D", "ns", "M"]), self.chance(0.4)
        dtype = [("a", "f8"), ("b", self.pick(["i8", "i4", "f4", "?", ">i8"])), ("s", "U2"), ("t", "M8[s]")]
        return [
            f"records = np.zeros(n, np.dtype({dtype}, align={self.chance(0.6)}))",
            f"records['a'], records['b'] = values(n, 'f8', 1, {wild}), values(n, 'i8', 2)",
            f"records['t'], stamps = dates(n, 3, wild={wild}), dates(n, 5, {unit!r}, {wild})",
            f"gap = np.timedelta64({self.pick([10, 4000])}, {self.pick(['m', 's', 'h', 'us'])!r})",
            f"disk, since = mapped(values((n + 1, 2), 'f8', 6, {wild})), np.timedelta64(0, 's')",
        ]

    def array_loop(self):
        head, record, stamp = self.pick(
            [
                ("i in range(n)", "records[i]", "stamps[i]"),
                ("i, (record, stamp) in enumerate(zip(records, stamps))", "record", "stamp"),
            ]
        )

        def atom():
            name = self.pick("ab")
            fields = [f"{record}[{name!r}]", f"records[{name!r}][i - 1]", f"{record}[0]"]
            return self.pick([*fields, "disk[i, 1]", "len(records)"])

        targets = [f"{record}[0]", "records[i - 1]['b']", "disk[i + 1, 1]", "disk[i]"]
        items = [f"{stamp} + gap", f"(i, {stamp} - gap)", record, f"{record}[2]", f"{record}[3] < {stamp}"]
        held = ["records[i]", stamp, "records[name]", "disk[i]", f"(best is None, {stamp})"]
        special = [
            lambda: f"{self.pick(targets)} {self.pick(['=', '+='])} {self.value(atom)}",
            lambda: f"if {stamp} - stamps[i - 1] {self.pick(['>', '<=', '==', '!='])} gap:\n    total += 1",
            lambda: f"kept.append({self.pick(items)})",
            lambda: f"since += {stamp} - stamps[0]",
            lambda: f"total += ({stamp} - {record}['t']) / np.timedelta64(1, 'h')",
            lambda: f"stamps[i - 1] = {stamp} + {self.pick(['gap', 'since - since'])}",
            lambda: f"best = {self.pick(held)}",
        ]
        return "\n".join([*self.arrays(), f"for {head}:", self.body(atom, special)])


def in_a_function(code):
    body, call = textwrap.indent(code, "    "), "run(df, total, count, best, start)"
    return f"def {call}:\n{body}\n    return total, count, best\nleft = {call}"


def tables(random):
    writer = TableWriter(random)
    settings = HELPERS.format(accelerated=writer.chance(0.5), copy_on_write=writer.chance(0.4))
    setup = f"{writer.frame()}\nstart = pd.Timestamp('2020-01-01 03:00')"
    loops = (
        [writer.row_loop] * 3 + [writer.element_loop] * 3 + [writer.value_loop, writer.array_loop, writer.array_loop]
    )
    write = random.choice([*loops, *[writer.mapping] * 2, *[writer.arithmetic] * 3])
    code = write()
    if write in loops and writer.chance(0.15):
        code = f"for again in range(2):\n{textwrap.indent(code, '    ')}"
    elif write in loops and writer.chance(0.15):
        code = in_a_function(code)
    return [PLAIN + settings, PLAIN + setup, code]

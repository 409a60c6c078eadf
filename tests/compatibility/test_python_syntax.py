"""Every kind of statement and expression, in a cell and in a `@jit` function. Lines marked `# native` must be."""

import sys
import textwrap

import pytest
from parity import PLAIN, SEPARATOR, compare

SETUP = f"{PLAIN}import asyncio, contextlib, dataclasses, functools, io\nimport numpy as np\nfrom tqdm import tqdm\n"

ANYWHERE = {
    "try": """
        total = 0
        try:
            for i in range(50):
                total += 100 // (40 - i)  # native
        except ZeroDivisionError as error:
            print(error)
            for j in range(5):
                total -= j  # native
        else:
            total = None
        finally:
            print(total, i)
    """,
    "try in a loop": """
        for i in range(4):
            try:
                for j in range(9):
                    last = j / (i - 2)  # native
            except ZeroDivisionError:
                continue
            finally:
                print(i, last)
    """,
    "except star": """
        try:
            raise ExceptionGroup("both", [KeyError(1), ValueError(2)])
        except* KeyError as group:
            print(group.exceptions)
        except* ValueError:
            for i in range(3):
                last = i * 0.1  # native
        print(last)
    """,
    "with": """
        total = 0.0
        with np.errstate(divide="ignore"), contextlib.nullcontext(np.arange(20.0)) as a:
            for i in range(20):
                total += 1 / a[i]  # native
        with contextlib.suppress(IndexError):
            for j in range(30):
                a[j] += 1  # native
        print(total, a, j)
    """,
    "match": """
        for subject in [(1, 2), {"n": 4, "m": 0}, 2.5, "x", [1, 2, 3]]:
            match subject:
                case (first, second):
                    print(first + second)
                case {"n": n, **rest} if n > 1:
                    for i in range(n):
                        last = i * i  # native
                    print(last, rest)
                case float() | str() as value:
                    print(value)
                case [first, *others]:
                    print(others)
    """,
    "a method that reads self": """
        class Spring:
            damping = 0.99
            def __init__(self, k):
                self.k = k
            def run(self, steps):
                x, v = 1.0, 0.0
                for _ in range(steps):
                    v = (v - self.k * x) * self.damping  # native
                    x += v
                return x
        print(Spring(0.1).run(100), Spring(2).run(10), Spring.run.__qualname__)
    """,
    "inheritance, properties and private names": """
        @dataclasses.dataclass
        class Base:
            x: float = 2.0
            @property
            def twice(self):
                return 2 * self.x
            @classmethod
            def make(cls):
                return cls(3.0)
            def total(self, n):
                self.__last = n
                return n * self.twice
        class Child(Base):
            squares = [i * i for i in range(3)]
            def total(self, n):
                result = 0
                for i in range(n):
                    result += super().total(i)
                return result
        child = Child.make()
        print(child.total(4), vars(child), child.squares)
    """,
    "decorators": """
        def logged(function):
            @functools.wraps(function)
            def wrapper(*arguments, **keywords):
                print(function.__name__, arguments, keywords)
                return function(*arguments, **keywords)
            return wrapper
        @logged
        @functools.cache
        def triangle(n, /, *, start=0):
            for i in range(n):
                start += i
            return start
        print(triangle(5), triangle(5, start=2), triangle(5))
    """,
    "generators": """
        def powers(n):
            for i in range(n):
                if (yield 2**i):
                    return
            yield from "ab"
        stream = powers(3)
        print(list(powers(3)), next(stream), sum(x * x for x in range(4)))
        for item in stream:
            print(item)
    """,
    "comprehensions": """
        a, i = np.linspace(0, 1, 30), "kept"
        rows = [np.sin(a * i) + 1 for i in range(3) if i != 1]
        table = {i: {j % 2 for j in range(i)} for i in range(3)}
        b = a * a + sum([row * 2 for row in rows])
        print(table, i, b.tolist(), [last := j for j in range(3)], last)
    """,
    "walrus": """
        n, steps = 27, 0
        while (n := n // 2 if n % 2 == 0 else 3 * n + 1) != 1:
            steps += 1  # native
        print(n, steps)
    """,
    "global": """
        def count(n):
            global counter
            counter = 0
            for i in range(n):
                counter += i  # native
        count(10)
        print(counter)
    """,
    "nonlocal": """
        def outer():
            total = 0
            def add(n):
                nonlocal total
                for i in range(n):
                    total += i  # native
            add(5)
            add(6)
            return total
        print(outer())
    """,
    "del": """
        items = list(range(6))
        for i in range(3):
            square = i * i
            del items[0], square
        print(items)
        try:
            print(square)
        except NameError as error:
            print(repr(error))
    """,
    "star arguments": """
        def f(a, b=2, *rest, scale=1, **named):
            return (a + b + sum(rest)) * scale, named
        first, *middle, last = range(5)
        for i in range(2):
            print(f(*middle, i, **{"scale": last, "other": first}), [*middle, i], np.add(*middle[:2]))
    """,
    "async": """
        async def ticks(n):
            for i in range(n):
                await asyncio.sleep(0)
                yield i
        async def gather():
            async with contextlib.AsyncExitStack():
                return [i * 2 async for i in ticks(3)]
        print(asyncio.run(gather()))
    """,
    "locals and eval": """
        total = 0
        for i in range(4):
            total += i * i
            print(eval("total + i"), locals()["total"], vars()["i"])
        exec("print(total)")
    """,
    "loop else": """
        for n in range(2, 12):
            for divisor in range(2, n):
                if n % divisor == 0:  # native
                    break
            else:
                print(n)
        while n > 3:
            n -= 4
        else:
            print(n)
    """,
    "lambdas, f-strings, imports, assert and raise": """
        import os.path as path
        from math import sqrt as root
        scale: float = 2.0
        norm = lambda x, y=1: root(x * x + y * y) * scale
        for i in range(3):
            size = norm(i)  # native
            assert size > 0, "never"
        print(f"{size:>{i + 8}.3f} {i=}", path.basename("a/b"), ..., 1 < i <= 2)
        try:
            raise KeyError(i) from None
        except KeyError as error:
            print(error.__suppress_context__)
    """,
    "tqdm": """
        total, screen = 0.0, io.StringIO()
        for i in tqdm(range(20), file=screen, mininterval=0, miniters=1, bar_format="{n}"):
            for j in range(50):
                total += i * j * 0.1  # native
        print(total, screen.getvalue().split())
    """,
    "a flat body under tqdm": """
        a = np.linspace(0, 1, 50)
        for i in tqdm(range(20), file=io.StringIO()):
            a = np.sin(a) * 0.5 + a * a  # native
        print(a.tolist())
    """,
    "the bar moves while a native loop runs": """
        total, screen = 0.0, io.StringIO()
        for i in tqdm(range(2000), file=screen, mininterval=0, miniters=1, bar_format="{n}"):
            total += i * 0.1  # native
        print(total, screen.getvalue().split())
    """,
    "enumerate over a bar": """
        total, screen = 0.0, io.StringIO()
        for i, x in enumerate(tqdm(np.arange(900.0), file=screen, mininterval=0, miniters=1, bar_format="{n}"), 5):
            total += i * x  # native
            if i == 700:
                break
        print(total, i, x, screen.getvalue().split())
        for (j, row), k in zip(enumerate(tqdm(np.eye(3), file=screen), start=2**63 - 2), range(5)):
            print(j, row, k)
        for j, row in enumerate(tqdm(np.eye(40), file=screen), start=2**63 - 30):
            total += row[0] + j
        print(total, j)
    """,
    "other scripts and tabs": "größe = 0\nfor 步 in range(5):  # шаг\n\tgröße += 步 * 2  # native\nprint('é', größe)\n",
}
ONLY_IN_CELLS = {
    "top-level await": """
        total = 0
        for i in range(3):
            total += await asyncio.sleep(0, i)
        async with contextlib.AsyncExitStack():
            for j in range(5):
                total += j  # native
    """,
    "star import": "from math import *\nfor i in range(3):\n    x = sqrt(i) + tau  # native\n",
    "future import": "from __future__ import annotations\nx: missing = 1\nfor i in range(3):\n    x += i  # native\n",
    "CRLF": "x = 0\r\nfor i in range(3):\r\n    x += i  # native\r\n",
    "a method under jit": """
        class Spring:
            k = 0.5
            @jit
            def energy(self, n):
                total = 0
                for i in range(n):
                    total += self.k * i * i  # native
                return total
        print(Spring().energy(9))
    """,
    "a generator and a coroutine under jit": """
        @jit
        def squares(n):
            for i in range(n):
                yield i * i
        @jit
        async def later(n):
            return await asyncio.sleep(0, n) + 1
        print(list(squares(3)), await later(2))
    """,
}
if sys.version_info >= (3, 12):
    ANYWHERE["type parameters"] = """
        type Pair[T] = tuple[T, T]
        def total[T](n: T) -> Pair[T]:
            result = 0
            for i in range(n):
                result += i  # native
            return result, n
        print(total(9), total.__type_params__, Pair.__value__)
    """


def assert_same_and_native(code, program):
    verdict = compare(SETUP + SEPARATOR + program)
    assert verdict.fault is None
    assert not verdict.exceptions
    assert {line.strip() for line in code.splitlines() if line.endswith("# native")} <= verdict.native_lines


@pytest.mark.parametrize("name", ANYWHERE | ONLY_IN_CELLS)
def test_in_a_cell(name):
    code = textwrap.dedent((ANYWHERE | ONLY_IN_CELLS)[name])
    assert_same_and_native(code, code)


@pytest.mark.parametrize("name", ANYWHERE)
def test_in_a_jit_function(name):
    code = textwrap.indent(textwrap.dedent(ANYWHERE[name]), "    ")
    assert_same_and_native(code, f"{PLAIN}@jit\ndef main():\n{code}\nmain()\n")

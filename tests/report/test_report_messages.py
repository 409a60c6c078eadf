"""Snapshots of what users read. The traces are made up, so that their times never change."""

import runpy
from pathlib import Path

import pytest

from graphmagic.executor.trace import Check, NativeUnit, Step, Trace, TypeNote
from graphmagic.ir import reasons
from graphmagic.ir.reasons import CATALOGUE, Fallback
from graphmagic.ir.spans import Source, Span
from graphmagic.report import Report
from graphmagic.report.wording import describe_check, duration

SNAPSHOTS = Path(__file__).with_name("snapshots")
DOCS = Path(__file__).parents[2] / "docs"


def span_of(source, line, text=None):
    whole = source.line(line)
    text = text or whole.strip()
    start = whole.encode().index(text.encode())
    return Span(source, line, start, line, start + len(text.encode()))


def trace_of(source, steps, units=(), compile_seconds=0.0):
    trace = Trace(source, "auto")
    trace.steps, trace.units = dict(enumerate(steps)), dict(enumerate(units))
    trace.native_seconds, trace.compile_seconds = sum(unit.seconds for unit in units), compile_seconds
    trace.native_runs = sum(unit.runs for unit in units)
    trace.seconds = compile_seconds + trace.native_seconds + sum(step.seconds + step.shared_seconds for step in steps)
    return trace


def report_with(reason):
    source = Source("<cell>", ["y = 2 * f(x)"])
    step = Step(span_of(source, 1), ran={reason.decision}, seconds=0.25)
    fallback = Fallback(reason, span_of(source, 1, "f(x)"), "SUBJECT")
    if reason.decision == "python":
        step.fallbacks[fallback.span] = fallback
    else:
        step.note = fallback
    return Report(trace_of(source, [step]), full=True)


def test_every_message_in_the_catalogue(assert_current):
    parts = []
    for name, reason in sorted(CATALOGUE.items()):
        report = report_with(reason)
        (line,) = report.to_dict()["lines"]
        assert line["reason_id"] == name
        unlisted = "" if report.findings else f"\nOnly in to_dict(): {line['reason']} {line['hint']}"
        parts.append(f"=== {name}\n{report.to_text(120)}{unlisted}\n")
    assert_current(SNAPSHOTS / "catalogue.txt", "\n".join(parts))


@pytest.mark.parametrize("name", sorted(CATALOGUE))
def test_html_says_what_the_text_says(name, parse_html):
    report = report_with(CATALOGUE[name])
    (line,) = report.to_dict()["lines"]
    page = parse_html(report.to_html())
    if report.findings:
        assert all(part.replace("`", "") in page.text for part in (line["reason"], line["hint"], f"[{name}]"))
        assert "f(x)" in page.underlined
    else:
        assert CATALOGUE[name].allowed
        assert line["reason"] in [cell.get("title") for cell in page.all("td")]


@pytest.fixture
def busy_report():
    cell = Source(
        "<cell>",
        [
            "%%graphjit --check",
            "r = np.sqrt(x * x + y * y)",
            "d = scale(r)",
            "",
            "gate = ndimage.uniform_filter1d(d, 5)",
            "n = count(gate)  # @jit.typing: () -> float32",
            "rank = np.sort(gate)",
            "for word in words:",
            "    total += len(word.strip())",
        ],
    )
    library = Source("<earlier>", ["def scale(v):", "    return v / v.max()"])
    check = Check(plain_seconds=0.09, native_seconds=0.02)
    unit = NativeUnit(1, False, 1, seconds=0.02, runs=1, compile_seconds=0.03, check=check)
    unit.recompiled_because = "`x` was float32[?] and is now float64[1000]"
    array = TypeNote("float64[1000]", "inferred")

    def falling_back(line, text, reason, subject, **details):
        span = span_of(cell, line, text)
        return Step(span_of(cell, line), ran={"python"}, fallbacks={span: Fallback(reason, span, subject)}, **details)

    first = unit.entry = Step(span_of(cell, 2), ran={"native"}, unit=unit, types={"r": array})
    caller = Step(span_of(cell, 3), ran={"native"}, unit=unit, types={"d": array})
    callee = Step(span_of(library, 2), "scale", caller, ran={"native"}, unit=unit)
    caller.callees[callee] = None
    gate = falling_back(5, "ndimage.uniform_filter1d(d, 5)", reasons.UNKNOWN_CALL, "ndimage.uniform_filter1d")
    gate.seconds, gate.types = 0.04, {"gate": TypeNote("float64[1000]", "seen")}
    count = falling_back(6, "count(gate)", reasons.UNKNOWN_CALL, "count", seconds=0.0004)
    count.types = {"n": TypeNote("int", "seen", stated="float32")}
    rank = Step(span_of(cell, 7), ran={"numpy"}, seconds=0.03, types={"rank": array})
    rank.note = Fallback(reasons.NO_KERNEL, span_of(cell, 7, "np.sort(gate)"), "sort")
    loop = falling_back(8, "words", reasons.UNSUPPORTED_TYPE, "list", shared_seconds=0.06)
    body = falling_back(9, "word.strip()", reasons.UNKNOWN_CALL, "word.strip", seconds=0.00001)
    return Report(trace_of(cell, [first, caller, callee, gate, count, rank, loop, body], [unit], 0.03))


@pytest.mark.parametrize("width", [110, 72])
def test_a_report_with_every_part(busy_report, width, assert_current):
    text = busy_report.to_text(width)
    assert max(map(len, text.splitlines())) <= width
    assert_current(SNAPSHOTS / f"report_{width}.txt", text + "\n")


def test_differing_bits_come_first_and_reach_the_summary(busy_report, parse_html):
    busy_report.trace.units[0].check = Check(differing=("r", "d"))
    assert busy_report.findings[0].message == "K1 and NumPy gave different bits for `r`, `d`."
    assert "bits differ" in busy_report.to_text(140).splitlines()[0]
    assert "same bits" not in busy_report.to_text() + parse_html(busy_report.to_html()).text


def test_a_skipped_check_is_not_called_a_success(busy_report):
    busy_report.trace.units[0].check = Check(skipped_because="it calls Python")
    assert "not checked: it calls Python" in busy_report.to_text()
    assert "same bits" not in busy_report.to_text()


def test_a_compound_statement_is_underlined_without_its_block(parse_html):
    source = Source("<cell>", ["while busy():", "    y = 1"])
    whole = Span(source, 1, 0, 2, 9)
    step = Step(span_of(source, 1), ran={"python"}, fallbacks={whole: Fallback(reasons.LIMIT, whole, "SUBJECT")})
    assert set(parse_html(Report(trace_of(source, [step])).to_html()).underlined) == {"while busy():"}


def test_a_slower_kernel_is_called_slower():
    assert "4\N{MULTIPLICATION SIGN} slower" in describe_check(Check(plain_seconds=0.01, native_seconds=0.04))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 µs"), (9.994e-4, "999 µs"), (9.996e-4, "1.0 ms"), (0.00996, "10 ms"), (0.9996, "1.0 s"), (4000, "4000 s")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("name", ["fallbacks.md", "operations.md", "tensor-operators.md"])
def test_the_generated_pages_are_current(name, assert_current):
    assert_current(DOCS / name, runpy.run_path(str(DOCS / "generate.py"))["PAGES"][name]())

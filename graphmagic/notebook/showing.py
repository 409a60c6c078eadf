"""Puts a run's report under its cell."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.display import display

from graphmagic.notebook.flags import Flags

if TYPE_CHECKING:
    from graphmagic.executor.trace import Trace


@dataclass(frozen=True)
class Outcome:
    trace: "Trace"
    flags: Flags
    is_automatic: bool  # The cell did not ask to be compiled.


def show(outcome: Outcome, *, may_fold: bool) -> None:
    flags = outcome.flags
    if flags.quiet:
        return
    from graphmagic.report import Report

    wants_details = flags.graph or flags.ir or flags.check
    is_discreet = outcome.is_automatic and not wants_details
    report = Report(outcome.trace, ir=flags.ir, graph=flags.graph, folded=is_discreet and may_fold)
    if not is_discreet or report.changed_anything:
        display(report)


def show_again(last_cell: Outcome | None) -> None:
    """Show the last report in full. It may be that of a jit function, which ran after the last cell."""
    from graphmagic.report import Report, last_report

    if (report := last_report()) is None:
        raise UsageError("there is no report yet, because nothing has been compiled")
    if last_cell and last_cell.trace is report.trace:
        report = Report(report.trace, ir=last_cell.flags.ir, graph=last_cell.flags.graph, full=True)
    display(report)

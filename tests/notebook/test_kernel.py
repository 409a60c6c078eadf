"""The kernel, in a process of its own, over Jupyter's protocol."""

import json
import sys
import time
from pathlib import Path
from typing import ClassVar

import jupyter_kernel_test
import pytest
from jupyter_client.manager import start_new_kernel

TIMEOUT = 60
SLOW_LOOP = "total = 0\nfor i in range(3_000_000):\n    total += i * i % 7"


class TestProtocol(jupyter_kernel_test.KernelTests):
    kernel_name = "graphmagic"
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oops', file=sys.stderr)"
    completion_samples: ClassVar = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples: ClassVar = ["1", "print('hello')", "def f(x):\n  return x * 2\n\n\n"]
    incomplete_code_samples: ClassVar = ["print('''hello", "def f(x):\n  x * 2", "%%graphjit\nx = 1"]
    invalid_code_samples: ClassVar = ["import = 7q"]
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('oops')"
    code_execute_result: ClassVar = [{"code": "1 + 2 + 3", "result": "6"}, {"code": "[1] * 2", "result": "[1, 1]"}]
    code_display_data: ClassVar = [
        {"code": "from IPython.display import HTML; display(HTML('<b>a</b>'))", "mime": "text/html"}
    ]
    code_history_pattern = "1?+?2*"
    supported_history_operations = ("tail", "search")  # For "range", ipykernel itself answers with session 0.
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


class Kernel:
    def __init__(self):
        self.manager, self.client = start_new_kernel(kernel_name="graphmagic", startup_timeout=TIMEOUT)

    def run(self, code, on_message=lambda message: None, **options):
        """Return the reply, and the contents of the messages by their type."""
        messages = {}

        def keep(message):
            messages.setdefault(message["msg_type"], []).append(message["content"])
            on_message(message)

        reply = self.client.execute_interactive(code, output_hook=keep, timeout=TIMEOUT, **options)
        return reply["content"], messages

    def value(self, expression):
        reply, _ = self.run("", silent=True, user_expressions={"it": expression})
        return reply["user_expressions"]["it"]["data"]["text/plain"]

    def decision(self, line):
        lines = "__import__('graphmagic').last_report().to_dict()['lines']"
        return self.value(f"[each['decision'] for each in {lines} if each['line'] == {line}][0]").strip("'")

    def debug(self, command, **arguments):
        content = {"type": "request", "seq": time.monotonic_ns() % 2**30, "command": command, "arguments": arguments}
        self.client.control_channel.send(self.client.session.msg("debug_request", content))
        reply = self.client.get_control_msg(timeout=TIMEOUT)["content"]
        assert reply["success"], reply
        return reply.get("body")


@pytest.fixture(scope="module")
def kernel(private_jupyter):
    kernel = Kernel()
    kernel.run("import numpy as np\na = np.arange(50_000.0)")
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)


def test_a_slow_cell_is_compiled_without_a_magic(kernel):
    _, messages = kernel.run(SLOW_LOOP)
    (report,) = messages["display_data"]
    assert "<details" in report["data"]["text/html"]
    assert (kernel.value("total"), kernel.decision(3)) == ("5999999", "native")


@pytest.mark.parametrize("code", ["x = 1", "x = len('abc') + 1", "%load_ext graphmagic", "a[:3] * 2;"])
def test_it_is_silent_where_nothing_changed(kernel, code):
    reply, messages = kernel.run(code)
    assert (reply["status"], messages.keys()) == ("ok", {"status", "execute_input"})


def test_a_silent_request_leaves_the_report_alone(kernel):
    kernel.run(SLOW_LOOP)
    kernel.run("x = len('abc') + 1", silent=True)
    assert kernel.decision(3) == "native"


@pytest.mark.parametrize(("code", "match"), [("%%graphj", "%%graphjit"), ("%%graphjit\na.resha", "reshape")])
def test_completion(kernel, code, match):
    matches = kernel.client.complete(code, reply=True, timeout=TIMEOUT)["content"]["matches"]
    assert any(each.endswith(match) for each in matches)


def test_inspection_finds_the_source_of_a_function_from_a_compiled_cell(kernel):
    kernel.run("def halve(x):\n    return x / 2  # Exactly.\ny = halve(a)")
    found = kernel.client.inspect("halve", detail_level=1, reply=True, timeout=TIMEOUT)["content"]
    assert "# Exactly." in found["data"]["text/plain"]


def test_input(kernel):
    code = f"n = int(input('How many? '))\n{SLOW_LOOP} + n"
    kernel.run(code, allow_stdin=True, stdin_hook=lambda message: kernel.client.input("2"))
    assert (kernel.value("total"), kernel.decision(4)) == ("11999999", "native")


def test_a_plot_comes_before_the_report(kernel):
    _, messages = kernel.run(f"import matplotlib.pyplot as plt\n{SLOW_LOOP}\nplt.plot(a[:9]);")
    plot, report = (each["data"] for each in messages["display_data"])
    assert "image/png" in plot
    assert "text/html" in report
    assert "execute_result" not in messages


def test_widgets(kernel):
    code = "import ipywidgets\nseen = []\nslider = ipywidgets.IntSlider()\n"
    _, messages = kernel.run(code + "slider.observe(lambda change: seen.append(change.new * 2), 'value')\nslider")
    model = messages["execute_result"][0]["data"]["application/vnd.jupyter.widget-view+json"]["model_id"]
    update = {"comm_id": model, "data": {"method": "update", "state": {"value": 21}, "buffer_paths": []}}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_msg", update))
    assert kernel.value("seen") == "[42]"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("%%time\nx = 1 + 1", "Wall time"),
        ("%timeit -n1 -r1 a * a", "per loop"),
        ("word = !echo hello\nprint(word[0] * 2)", "hellohello"),
        ("%%capture caught\nprint(1 + 1)", ""),
    ],
)
def test_other_magics(kernel, code, text):
    reply, messages = kernel.run(code)
    assert reply["status"] == "ok"
    assert text in "".join(each["text"] for each in messages.get("stream", []))


def test_top_level_await(kernel):
    _, messages = kernel.run(f"import asyncio\nawait asyncio.sleep(0.01)\n{SLOW_LOOP}\nawait asyncio.sleep(0, total)")
    assert messages["execute_result"][0]["data"]["text/plain"] == "5999999"
    assert (len(messages["display_data"]), kernel.decision(5)) == (1, "native")


def _interrupting(kernel):
    def on_message(message):
        if message["msg_type"] == "stream":
            time.sleep(0.7)
            kernel.manager.interrupt_kernel()

    return on_message


def test_an_interrupt_stops_a_native_loop_and_keeps_its_variables(kernel):
    code = "%%graphjit --level O1\nprint('go', flush=True)\nn = 0\nx = 0.5\nwhile x < 2:\n    x = 3.9 * x * (1 - x)\n"
    reply, messages = kernel.run(code + "    n += 1", _interrupting(kernel), stop_on_error=False)
    assert reply["ename"] == "KeyboardInterrupt"
    assert "executor" not in "".join(reply["traceback"])
    assert "display_data" not in messages
    assert (kernel.value("n > 1000 and 0 < x < 1"), kernel.decision(6)) == ("True", "native")


def test_the_kernel_compiles_again_after_an_interrupted_await(kernel):
    code = "import asyncio\nprint('go', flush=True)\nawait asyncio.sleep(2)"
    assert kernel.run(code, _interrupting(kernel), stop_on_error=False)[0]["status"] == "error"
    assert len(kernel.run(SLOW_LOOP)[1]["display_data"]) == 1
    assert kernel.value("[name for name in dir(__builtin__) if 'graphmagic' in name]") == "[]"


def test_the_debugger_stops_inside_a_loop_that_would_be_native(kernel):
    code = "total = 0\nfor i in range(20_000):\n    total += i\n    if i == 19_999:\n        total = -total\n"
    kernel.debug("initialize", clientID="test", adapterID="python", pathFormat="path", linesStartAt1=True)
    kernel.debug("attach")
    stops = []

    def on_message(message):
        if message["msg_type"] == "debug_event" and message["content"]["event"] == "stopped":
            thread = message["content"]["body"]["threadId"]
            stops.append(kernel.debug("stackTrace", threadId=thread)["stackFrames"][0]["line"])
            kernel.debug("continue", threadId=thread)

    try:
        kernel.run("%graphjit on --level O2")
        path = kernel.debug("dumpCell", code=code)["sourcePath"]
        kernel.debug("setBreakpoints", source={"path": path}, breakpoints=[{"line": 5}], sourceModified=False)
        kernel.debug("configurationDone")
        request = kernel.client.execute(code)
        while True:  # Debug events are not replies to the request, so `run` would not see them.
            on_message(message := kernel.client.get_iopub_msg(timeout=TIMEOUT))
            is_idle = message["content"].get("execution_state") == "idle"
            if is_idle and message["parent_header"].get("msg_id") == request:
                break
    finally:
        kernel.debug("disconnect", restart=False, terminateDebuggee=False)
    assert (stops, kernel.value("total")) == ([5], "-199990000")
    kernel.run(code)
    assert kernel.decision(3) == "native"
    kernel.run("%graphjit on")


@pytest.mark.parametrize("flags", [[], ["--user"], ["--prefix", "other env"]])
def test_install_kernel(command, private_jupyter, tmp_path, flags):
    done = command("install-kernel", *flags)
    data = tmp_path / "other env/share/jupyter" if "--prefix" in flags else private_jupyter / "JUPYTER_DATA_DIR"
    folder = Path(data, "kernels/graphmagic")
    spec = json.loads((folder / "kernel.json").read_text())
    assert (done.returncode, spec["argv"][0], spec["display_name"]) == (0, sys.executable, "Python (graphmagic)")
    assert (folder / "logo-64x64.png").read_bytes().startswith(b"\x89PNG")


def test_install_kernel_where_it_cannot_write(command, tmp_path):
    (tmp_path / "file").touch()
    done = command("install-kernel", "--prefix", "file")
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("graphmagic: ")

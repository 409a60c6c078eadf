import logging
import signal

import pytest

from graphmagic.executor.tuning import policy


class _Bugs(logging.Handler):
    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHMAGIC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def hears_interrupts():
    """A background job starts with SIGINT ignored, and the tests that send it to an endless loop would hang."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def no_races(monkeypatch):
    """Where code runs must not depend on how busy the machine is. A test of races sets its own first verdict."""
    monkeypatch.setattr(policy, "FIRST_VERDICT", 1e6)


@pytest.fixture(autouse=True)
def compiler_bugs():
    """A bug in the compiler is only a fallback for users. Here it fails the test, unless the test clears the list."""
    logger, handler = logging.getLogger("graphmagic"), _Bugs()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield handler.errors
    logger.removeHandler(handler)
    if handler.errors:
        raise handler.errors[0]

import ctypes
import mmap
import sys
import threading
import time

import pytest

from graphmagic.native.runtime import looks


def walk(thread):
    seen = (ctypes.c_int64 * looks.DEEPEST_LOOK)()
    looks._native("looks.walk", 2)(thread, seen)
    return list(seen)


def test_the_frames_of_this_python_can_be_read():
    assert looks.Looks(looks.this_thread(), ctypes.c_int64()).sees_stacks


def test_a_frame_layout_that_does_not_match_is_noticed(monkeypatch):
    monkeypatch.setattr(looks, "address_of_bytecode", id)
    assert not looks._can_see_stacks.__wrapped__()


@pytest.mark.parametrize("address", [0, 8, 1 << 62])
def test_an_address_that_leads_nowhere_gives_no_frames(address):
    assert not any(walk(address))


def test_memory_that_has_been_unmapped_gives_no_frames():
    with mmap.mmap(-1, 1 << 24) as memory:
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    assert not any(walk(address))


def test_looks_find_the_instruction_and_the_label_of_another_thread():
    taken, code = looks.Looks(looks.this_thread(), ctypes.c_int64(7)), sys._getframe().f_code
    thread = threading.Thread(target=taken.take)
    thread.start()
    while len(taken.seen()) < 20:
        time.sleep(0.02)
    taken.stop()
    thread.join()
    offsets = [next(taken.stack(index), 0) - looks.address_of_bytecode(code) for index in range(20)]
    assert {look.label for look in taken.seen()} == {7}
    assert sum(0 <= offset < len(code.co_code) for offset in offsets) > 10


def test_a_thread_that_is_kept_from_the_lock_is_given_turns():
    def count_turns():
        while not has_ended:
            turns.append(time.sleep(0.001))

    taken, usual = looks.Looks(looks.this_thread(), ctypes.c_int64()), sys.getswitchinterval()
    let_go_for_a_moment = ctypes.CFUNCTYPE(ctypes.c_int)(("Py_IsInitialized", ctypes.pythonapi))
    threads, turns, has_ended = [threading.Thread(target=each) for each in (taken.take, count_turns)], [], False
    sys.setswitchinterval(1000)  # Python itself never ends a turn.
    try:
        for thread in threads:
            thread.start()
        while not taken.seen():
            time.sleep(0.01)
        turns.clear()
        for _ in range(40):
            later = time.monotonic() + 0.02
            while time.monotonic() < later:
                pass
            let_go_for_a_moment()
        assert len(turns) >= 20
    finally:
        sys.setswitchinterval(usual + 1e-7)
        has_ended = True
        taken.stop()
        for thread in threads:
            thread.join()

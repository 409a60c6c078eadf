import functools

from graphmagic.ir.places import MISSING, own_attribute


def test_an_attribute_is_found_where_python_finds_it_and_runs_no_code():
    class Body:
        mass, shared = 1.0, 2.0
        hidden = property(lambda self: 1 / 0)
        lazy = functools.cached_property(lambda self: 1 / 0)

        def move(self):
            pass

        def __getattr__(self, name):
            raise ZeroDivisionError

    body = Body()
    body.mass, body.speed = 5.0, 6.0
    assert [own_attribute(body, name) for name in ("mass", "speed")] == [5.0, 6.0]
    assert {own_attribute(body, name) for name in ("shared", "hidden", "lazy", "move", "absent")} == {MISSING}
    vars(body).update(hidden=1, lazy=2, move=3)
    assert [own_attribute(body, name) for name in ("hidden", "lazy", "move")] == [MISSING, 2, 3]

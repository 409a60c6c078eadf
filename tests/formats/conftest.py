import pytest

import graphmagic


@pytest.fixture(params=["GRAPH_MODE", "PYNATIVE_MODE"])
def either_mode(request):
    graphmagic.set_context(mode=getattr(graphmagic, request.param))
    yield
    graphmagic.set_context(mode=graphmagic.PYNATIVE_MODE)

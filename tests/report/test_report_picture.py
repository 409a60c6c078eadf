import itertools
from xml.etree import ElementTree

from graphmagic.report.picture import CHARACTER, picture

SVG = "{http://www.w3.org/2000/svg}"


def drawn(report):
    root = ElementTree.fromstring(picture(report.diagram))
    return root, [element.text or "" for element in root.iter(f"{SVG}text")]


def boxes(root):
    for box in root.iter(f"{SVG}rect"):
        x, y, width, height = (float(box.get(name)) for name in ("x", "y", "width", "height"))
        yield x, y, x + width, y + height


def assert_nothing_overlaps(root):
    """Two boxes are apart, or one is inside the other. All are inside the picture."""
    left, _, width, height = map(float, root.get("viewBox").split())
    assert all(left <= box[0] and box[2] <= left + width and box[3] <= height for box in boxes(root))
    for a, b in itertools.combinations(boxes(root), 2):
        is_apart = a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
        is_inside = a[0] <= b[0] and a[1] <= b[1] and b[2] <= a[2] and b[3] <= a[3]
        assert is_apart or is_inside, (a, b)


def test_regions_kernels_fallbacks_and_types_are_marked(notebook):
    notebook.plain("x = np.ones(1000)\ndef f(v):\n    return v * v + 1")
    code = """
        y = np.sqrt(f(x))
        z = np.unique_values(y)
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += y[i]
            else:
                total = 0.0
    """
    report = notebook.compiled(code, graph=True)
    root, texts = drawn(report)
    assert_nothing_overlaps(root)
    regions = {"K1 fused kernel", "K2 native loop", "f, inlined", "loop body", "then", "else"}
    assert regions | {"python: np.unique_values", "sqrt", "float64[1000]", "float64[1] (seen)", "x: float64[1000]"} <= {
        *texts
    }
    assert all(region in report.to_text() for region in regions)


def test_wires_join_the_statements_that_share_a_variable(notebook):
    notebook.plain("x = np.ones(1000)")
    diagram = notebook.compiled("a = x + 1\nb = np.unique_values(x)\nc = a * 2\nd = f'{b}'", graph=True).diagram
    first, second, third, fourth = diagram.root.cards()
    assert list(diagram.inputs.values()) == [("x", "float64[1000]")]
    assert list(first.reads) == list(second.reads) == list(diagram.inputs)
    assert list(third.reads) == list(first.writes)
    assert list(fourth.reads) == list(second.writes)


def test_a_function_is_drawn_once(notebook):
    notebook.plain("x = np.ones(1000)\ndef f(v):\n    return v * v + 1")
    _, texts = drawn(notebook.compiled("a = f(x)\nb = f(a)", graph=True))
    assert (texts.count("f, inlined"), texts.count("f(x)"), texts.count("f(a)")) == (1, 1, 1)


def test_a_large_expression_is_folded_to_fit(notebook):
    notebook.plain("x = np.ones(10)")
    terms = " + ".join(f"np.sin(x * {k})" for k in range(60))
    root, texts = drawn(notebook.compiled(f"y = {terms}", "O0", graph=True))
    assert_nothing_overlaps(root)
    assert float(root.get("width")) < 1000
    assert float(root.get("height")) < 300
    assert any(text.endswith(" operations") for text in texts)


def test_a_large_cell_grows_longer_but_not_wider(notebook):
    notebook.plain("v0 = np.ones(10)")
    code = "\n".join(f"v{k + 1} = np.sin(v{k}) * v{k // 2} + {k}" for k in range(320))
    root, texts = drawn(notebook.compiled(code, "O0", graph=True))
    assert_nothing_overlaps(root)
    assert float(root.get("width")) < 1000
    assert texts.count("3 operations → float64[10] · numpy") == 300
    assert "… and 20 more statements" in texts


def test_source_stays_text_and_fits_its_card(notebook):
    code = "s = repr('</text><script>&\x0b漢字' + 'a long tail')"
    root, texts = drawn(notebook.compiled(code, graph=True))
    assert any("</text><script>&" in text for text in texts)
    assert not list(root.iter(f"{SVG}script"))
    assert float(root.get("width")) > CHARACTER * len(code)

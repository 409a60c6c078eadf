"""Forward mode, Jacobians, gradient rules of the user's own, and gradients of integers."""

import numpy as np
import pytest
from graph_harness import assert_close, by_differences

import graphmagic as gm
from graphmagic import Parameter, Tensor, nn, ops

X, V = np.array([0.3, 1.2, 2.0]), np.array([1.0, -2.0, 0.5])


def power(x, n):
    return x if n < 2 else x * power(x, n - 1)


def winding(x):
    y = x.copy()
    while y.sum() < 30:
        y[0] += np.sin(y[2]) + 2
        y = y * x[1] if y[0] > 3 else y + power(x, int(x[2] + 1.5))
    return y[:2] * np.divmod(x[1], 1.0)[1]


def jacobian_of(function, x):
    return np.array([by_differences(lambda x, i=i: function(x)[i], [x], 0) for i in range(len(function(x)))])


def test_all_ways_agree_through_branches_loops_and_recursion():
    expected = jacobian_of(winding, X)
    assert_close(gm.jacfwd(winding)(X), expected, 1e-6)
    assert_close(gm.jacrev(winding)(X), expected, 1e-6)
    assert_close(gm.jvp(winding, X, V), (winding(X), expected @ V), 1e-6)
    assert_close(gm.linearize(winding, X)[1](V), expected @ V, 1e-6)
    assert_close(gm.vjp(winding, X)[1](V[:2]), (V[:2] @ expected,), 1e-6)


def test_the_modes_nest_with_each_other_and_with_vmap():
    def f(x):
        return np.sum(np.sin(x[:2] * x[1:]))

    hessian = jacobian_of(gm.grad(f), X)
    for outer, inner in (gm.jacfwd, gm.grad), (gm.jacrev, gm.jacfwd), (gm.jacfwd, gm.jacfwd):
        assert_close(outer(inner(f))(X), hessian, 1e-6)
    assert_close(gm.grad(lambda x: gm.jvp(f, x, V)[1])(X), hessian @ V, 1e-6)
    assert_close(gm.vmap(lambda v: gm.jvp(gm.grad(f), X, v)[1])(np.eye(3)), hessian, 1e-6)


@pytest.mark.parametrize("jacobian", [gm.jacfwd, gm.jacrev])
def test_blocks_go_by_output_and_then_by_input(jacobian):
    def f(x, y):
        return x[:2] * y, x.sum()

    (a, b), (c, d) = jacobian(f, (0, 1))(Tensor([1.0, 2, 3]), Tensor(2.0))
    assert [each.tolist() for each in (a, b, c, d)] == [[[2, 0, 0], [0, 2, 0]], [1, 2], [1, 1, 1], 0]
    block, aux = jacobian(f, 1, has_aux=True)(Tensor([1.0, 2, 3]), Tensor(2.0))
    assert (block.tolist(), aux.tolist()) == ([1, 2], 6)


def test_jvp_and_vjp_with_aux_weights_and_as_cells(mode):
    net, x, v = nn.Dense(2, 1, weight_init=3, bias_init=1), Tensor([1.0, 2]), Tensor([1.0])
    assert [each.tolist() for each in gm.jvp(lambda x: (net(x), x), x, x, has_aux=True)] == [[10], [9], [1, 2]]
    (for_x,), (for_weight, for_bias) = gm.vjp(net, x, weights=net.trainable_params())[1](v)
    assert (for_x.tolist(), for_weight.tolist(), for_bias.tolist()) == ([3, 3], [[1, 2]], [1])
    assert nn.Jvp(net)(x, x)[1].tolist() == [9] and nn.Vjp(net)(x, v)[1].tolist() == [3, 3]
    named = gm.grad(net, 0, net.trainable_params(), return_ids=True)(x)
    assert gm.get_grad(named, net.weight).tolist() == [[1, 2]] and gm.get_grad(named, 0).tolist() == [3, 3]
    with pytest.raises(ValueError, match="must have shape"):
        gm.jvp(net, x, v)


def test_a_pullback_refuses_a_function_that_would_not_repeat():
    pull = gm.vjp(nn.Dropout().set_train(), Tensor([1.0]))[1]
    with pytest.raises(gm.TransformError, match="change an array"):
        pull(Tensor([1.0]))


class Reversed(nn.Cell):
    def __init__(self):
        self.scale = Parameter(3.0)

    def construct(self, x, y):
        return x * y * self.scale

    def bprop(self, x, y, out, dout):
        return -dout * y, dout * x


def test_bprop_replaces_the_gradient_of_the_inputs(mode):
    net, x, y = Reversed(), Tensor([1.0, 2]), Tensor(5.0)
    assert gm.grad(net)(x[0], y) == -5 and gm.grad(net, None, net.scale)(x[0], y) == 5
    assert [each.tolist() for each in gm.grad(gm.vmap(net, (0, None)), (0, 1))(x, y)] == [[-5, -5], 3]
    assert gm.vmap(gm.grad(net), (0, None))(x, y).tolist() == [-5, -5]
    assert gm.grad(gm.grad(net), 1)(x[0], y) == -1
    assert gm.jvp(net, (x[0], y), (Tensor(1.0), Tensor(0.0)))[1] == -5


def test_bprop_inside_a_shared_block():
    class Block(nn.Cell):
        @gm.lazy_inline
        def __init__(self):
            self.inner = Reversed()

        def construct(self, x):
            return self.inner(x, Tensor(2.0))

    net = nn.SequentialCell(Block(), Block(), Block())
    assert [each.item() for each in gm.jit(lambda x: (net(x), gm.grad(net)(x)))(Tensor(1.0))] == [216, -8]


def test_custom_vjp_in_a_numpy_loop():
    @gm.custom_vjp
    def rounded(x, step):
        return np.rint(x / step) * step

    def repeated(x):
        while x.sum() < 20:
            x = 2 * rounded(x, 0.5)
        return x

    assert gm.grad(repeated)(X).tolist() == [0, 0, 0]
    rounded.defbwd(lambda x, step, out, dout: (dout, None))
    assert gm.grad(repeated)(X).tolist() == [8, 8, 8]
    rounded.defbwd(lambda x, step, out, dout: dout)
    with pytest.raises(TypeError, match="each of its 2 inputs"):
        gm.grad(repeated)(X)
    rounded.defbwd(lambda x, step, out, dout: (dout[:2], None))
    with pytest.raises(ValueError, match=r"gives float64\[2\]"):
        gm.grad(repeated)(X)


def test_integers_are_differentiated_in_their_own_dtype(described):
    def f(x, y):
        for _ in range(y):
            x = x * y + (x > 0) + x // 2
        return x + x * 0.5

    x, y = Tensor(2, gm.int32), Tensor(2, gm.int32)
    assert described(gm.grad(f)(x, y)) == described(Tensor(4, gm.int32))
    assert gm.jvp(lambda x, y: x * y + x, (x, y), (x, y))[1] == 10
    assert gm.grad(lambda x: x.astype(gm.int32) * 3)(Tensor(2.0)) == 0


def test_no_gradient_flows_through_the_update_of_a_parameter():
    weight = Parameter(1.0)

    def f(x):
        ops.assign(weight, x * 2)
        return weight * x

    assert gm.grad(f, 0, weight)(Tensor(3.0)) == (6, 3) and weight == 6


def test_the_value_of_an_update_has_its_gradient():
    """These are MindSpore 2.10's values."""
    weight = Parameter(5.0)

    def by_name(x):
        out = weight
        out *= x
        return out

    def by_call(x):
        return ops.assign_add(weight, x * 3) * 1

    assert gm.grad(by_name, 0, weight)(Tensor(2.0)) == (5, 2) and weight == 10
    assert gm.grad(by_call, 0, weight)(Tensor(2.0)) == (3, 1) and weight == 16


def test_a_tensor_that_is_written_to_must_have_its_own_memory():
    def f(x, y):
        x[0] = y[1] * 2
        return x * y

    x = Tensor([1.0, 2])
    assert gm.grad(f, 1)(x, Tensor([3.0, 4])).tolist() == [8, 8] and x.tolist() == [8, 2]
    with pytest.raises(ValueError, match="shares memory"):
        gm.grad(f, 1)(x, x[::-1])


def test_nested_arguments_and_numpys_functions(mode):
    x = Tensor([1.0, 2])
    found = gm.grad(lambda t: np.sum(np.square(t["a"][0][1])) * t["b"])(gm.mutable({"a": ((x, x * 2),), "b": x}))
    assert (found["a"][0][0].tolist(), found["a"][0][1].tolist(), found["b"].tolist()) == ([0, 0], [12, 24], [20, 20])

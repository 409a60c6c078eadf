"""Convolution, pooling, batch normalisation, dropout and lists of learning rates."""

import numpy as np
import onnxruntime
import pytest
from graph_harness import assert_close, by_differences
from scipy.signal import correlate

import graphmagic as gm
from graphmagic import Parameter, Tensor, initializers, nn

IMAGES = np.random.default_rng(0).normal(size=(2, 4, 5, 6))


@pytest.mark.parametrize(
    ("options", "widths"),
    [
        ({"pad_mode": "valid", "has_bias": True}, ((0, 0), (0, 0))),
        ({"stride": 2}, ((0, 1), (0, 1))),
        ({"pad_mode": "pad", "padding": (1, 0, 2, 1), "dilation": (2, 1), "group": 2}, ((1, 0), (2, 1))),
    ],
)
def test_a_convolution_and_its_gradient(mode, options, widths):
    layer = nn.Conv2d(4, 2, (2, 3), dtype=gm.float64, **options)
    kernels = np.zeros((2, 4 // layer.group, 1 + layer.dilation[0], 3))
    kernels[:, :, :: layer.dilation[0]] = layer.weight.asnumpy()

    def expected(images):
        groups = np.pad(images, ((0, 0), (0, 0), *widths)).reshape(
            2, layer.group, -1, 5 + sum(widths[0]), 6 + sum(widths[1])
        )
        sums = [correlate(groups[:, at % layer.group], kernels[at][None], "valid", "direct") for at in range(2)]
        result = np.concatenate(sums, 1)[..., :: layer.stride[0], :: layer.stride[1]]
        return result + (layer.bias.asnumpy()[:, None, None] if layer.bias is not None else 0)

    assert_close(layer(Tensor(IMAGES)).asnumpy(), expected(IMAGES))
    slope = gm.grad(lambda x: layer(x) ** 2)(Tensor(IMAGES))
    assert_close(slope.asnumpy(), by_differences(lambda x: np.sum(expected(x) ** 2), [IMAGES], 0), 1e-6)


def test_pooling_as_mindspore_does(mode):
    x = Tensor(np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5) - 30)
    assert nn.AvgPool2d(2, 2, "same")(x).ravel().tolist() == [-27, -25, -23.5, -17, -15, -13.5, -9.5, -7.5, -6]
    assert nn.MaxPool2d(2, 2, "same")(x).ravel().tolist() == [-24, -22, -21, -14, -12, -11, -9, -7, -6]
    assert gm.grad(nn.MaxPool2d(2))(x[..., :2, :2] * 0).ravel().tolist() == [1, 0, 0, 0]


def test_batch_normalisation_moves_its_statistics_once_and_only_in_training(mode):
    layer, x = nn.BatchNorm2d(1), Tensor(np.arange(4, dtype=np.float32).reshape(2, 1, 2, 1))
    assert_close(layer(x).asnumpy(), x.asnumpy(), 1e-5)
    value, slope = gm.value_and_grad(layer.set_train())(x)
    assert_close([value.std().item(), slope.asnumpy()], [1, np.zeros(x.shape)], 1e-5)
    assert_close([layer.moving_mean.item(), layer.moving_variance.item()], [0.15, 1.0666666], 1e-6)
    assert [each.name for each in layer.trainable_params()] == ["gamma", "beta"]


def test_dropout_draws_anew_and_its_gradient_has_the_same_mask(mode):
    layer, x = nn.Dropout(p=0.25).set_train(), Tensor(np.ones(4000, np.float32))

    def twice(x):
        while x.max() < 1.5:
            x = layer(x)
        return x

    gm.set_seed(1)
    (first, slope), (second, _) = (gm.value_and_grad(twice)(x) for _ in range(2))
    assert first.tolist() == slope.tolist() != second.tolist()
    assert (first > 0).mean().item() == pytest.approx(0.75**2, abs=0.03) and first.max().item() == pytest.approx(16 / 9)
    gm.set_seed(1)
    assert twice(x).tolist() == first.tolist()
    assert layer.set_train(False)(x).tolist() == x.tolist()


def test_the_layers_export_for_any_number_of_images(tmp_path):
    net = nn.SequentialCell(
        *(nn.Conv2d(4, 2, 2, has_bias=True), nn.BatchNorm2d(2, moving_mean_init=0.5), nn.MaxPool2d(2, 2, "same")),
        *(nn.Dropout(), nn.AvgPool2d(2, 2, "same")),
    )
    x, declared = Tensor(IMAGES, gm.float32), Tensor(shape=[None, 4, 5, 6], dtype=gm.float32)
    for suffix in "onnx", "mindir":
        gm.export(net, declared, file_name=tmp_path / "net", file_format=suffix)
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input_data": x.asnumpy()})
    loaded = nn.GraphCell(gm.load(tmp_path / "net.mindir"))(x)
    assert_close([found, loaded.asnumpy()], [net(x).asnumpy()] * 2, 1e-5)
    with pytest.raises(gm.ExportError, match="dropout"):
        gm.export(net.set_train(), x, file_name=tmp_path / "net")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.Conv2d(3, 2, 1)(x), "is for 3 channels"),
        (lambda x: nn.Conv2d(4, 2, 6, pad_mode="valid")(x), "window of 6 does not fit in 5"),
        (lambda x: nn.Conv2d(4, 2, 1, padding=1), "needs pad_mode='pad'"),
        (lambda x: nn.MaxPool2d(2)(x[0]), "must have 4 axes"),
        (lambda x: nn.MaxPool2d(0), "positive int"),
        (lambda x: nn.BatchNorm2d(1)(x), "1 channels"),
        (lambda x: nn.Dropout(p=1), "up to 1"),
        (lambda x: nn.SGD([Parameter(1.0)], []), "at least one"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Tensor(IMAGES))


def test_a_list_of_learning_rates_needs_one_graph(builds):
    gm.set_context(mode=gm.GRAPH_MODE)
    weight = Parameter(0.0)
    optimizer = nn.SGD([weight], nn.piecewise_constant_lr([2, 3], [1.0, 0.25]))
    assert [(optimizer((Tensor(1.0),)), weight.item())[1] for _ in range(4)] == [-1, -2, -2.25, -2.5]
    assert len(builds) == 1
    assert nn.exponential_decay_lr(1.0, 0.25, 5, 2, 2) == [1, 1, 0.5, 0.5, 0.25]
    assert nn.cosine_decay_lr(0.0, 1.0, 4, 1, 2) == pytest.approx([1, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("scheme", "mean", "deviation"),
    [
        (initializers.Constant(2), 2, 0),
        (initializers.Normal(3, 1), 1, 3),
        (initializers.TruncatedNormal(1), 0, 0.88),
        (initializers.HeUniform(1, "fan_out"), 0, 0.1),
        (initializers.XavierNormal(2), 0, 0.2),
    ],
)
def test_initial_weights(scheme, mean, deviation):
    values = gm.initializer(scheme, (100, 100)).asnumpy()
    assert values.std() == pytest.approx(deviation, rel=0.03) and abs(values.mean() - mean) <= deviation / 20

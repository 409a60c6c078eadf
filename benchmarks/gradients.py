"""Times the gradient of a recurrence and a training step of a convolutional network, beside JAX.

Each figure is the best of several alternating timings. Run it as `python -m benchmarks.gradients`.
"""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import graphmagic as gm
import jax
import jax.numpy as jnp
import numpy as np
from graphmagic import Tensor, nn

ROUNDS, WARM_UP_SECONDS = 5, 2.0


def best_seconds(*contenders: Callable[[], object], repeats: int) -> list[float]:
    def timed(run: Callable[[], object]) -> float:
        time.sleep(0.15)  # The other's threads spin for a while.
        started = time.perf_counter()
        for _ in range(repeats):
            run()
        return (time.perf_counter() - started) / repeats

    for run in contenders:
        end = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < end:
            run()
    return [min(column) for column in zip(*([timed(run) for run in contenders] for _ in range(ROUNDS)), strict=True)]


def garch(p: Any, r: Any) -> Any:
    s = np.ones(len(r))
    for t in range(1, len(r)):
        s[t] = p[0] + p[1] * r[t - 1] ** 2 + p[2] * s[t - 1]
    return np.sum(np.log(s) + r**2 / s)


def garch_by_scan(p: Any, r: Any) -> Any:
    def step(last: Any, earlier: Any) -> tuple[Any, Any]:
        return (variance := p[0] + p[1] * earlier**2 + p[2] * last), variance

    s = jnp.concatenate([jnp.ones(1), jax.lax.scan(step, 1.0, r[:-1])[1]])
    return jnp.sum(jnp.log(s) + r**2 / s)


def time_recurrence(steps: int) -> str:
    p, r = np.array([0.1, 0.1, 0.8]), np.random.default_rng(0).normal(size=steps)
    ours, theirs, given = gm.grad(garch), jax.jit(jax.grad(garch_by_scan)), (jnp.array(p), jnp.array(r))
    np.testing.assert_allclose(ours(p, r), theirs(*given), 1e-9)
    seconds = best_seconds(lambda: ours(p, r), lambda: theirs(*given).block_until_ready(), repeats=10**6 // steps)
    tracemalloc.start()
    ours(p, r)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return row(f"Gradient of {steps:,} steps, at most {peak / 1e6:.1f} MB", *seconds)


def lenet_in_jax(weights: list[Any], images: Any, labels: Any) -> Any:
    x = images
    for kernel, bias in weights[0:2], weights[2:4]:
        x = jax.nn.relu(jax.lax.conv(x, kernel, (1, 1), "VALID") + bias[:, None, None])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    x = jax.nn.relu(x.reshape(len(x), -1) @ weights[4].T + weights[5]) @ weights[6].T + weights[7]
    return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()


def time_training(batch: int) -> str:
    random = np.random.default_rng(0)
    images, labels = random.random((batch, 1, 28, 28), np.float32), random.integers(0, 10, batch)
    layers = [nn.Conv2d(*each, 5, pad_mode="valid", has_bias=True) for each in ((1, 6), (6, 16))]
    blocks = [each for layer in layers for each in (layer, nn.ReLU(), nn.MaxPool2d(2, 2))]
    net = nn.SequentialCell(*blocks, nn.Flatten(), nn.Dense(256, 120, activation="relu"), nn.Dense(120, 10))
    weights = [jnp.array(each.asnumpy()) for each in net.trainable_params()]
    step = gm.jit(
        nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.SGD(net.trainable_params(), 0.01))
    )

    @jax.jit
    def jax_step(weights: list[Any], *data: Any) -> tuple[Any, list[Any]]:
        loss, gradients = jax.value_and_grad(lenet_in_jax)(weights, *data)
        return loss, [each - 0.01 * gradient for each, gradient in zip(weights, gradients, strict=True)]

    def theirs() -> Any:
        loss, weights[:] = jax.block_until_ready(jax_step(weights, *arrays))
        return loss

    tensors, arrays = (Tensor(images), Tensor(labels)), (jnp.array(images), jnp.array(labels))
    for _ in range(3):
        np.testing.assert_allclose(float(step(*tensors)), theirs(), 1e-5)
    return row(f"Training step of LeNet on {batch} images", *best_seconds(lambda: step(*tensors), theirs, repeats=20))


def row(case: str, ours: float, theirs: float) -> str:
    return f"| {case} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} | {ours / theirs:.2f} |"


if __name__ == "__main__":
    print("| Case | graphmagic, ms | JAX, ms | Ratio |\n|---|---:|---:|---:|")
    print(time_training(64), flush=True)
    jax.config.update("jax_enable_x64", True)
    for count in 10**4, 10**5, 10**6:
        print(time_recurrence(count), flush=True)

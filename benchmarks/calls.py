"""Time a warm `jit` call of a loop over three floats beside the plain call."""

import timeit

import graphmagic

CALLS, ROUNDS = 200_000, 15


def norm(vector: tuple[float, ...]) -> float:
    total = 0.0
    for component in vector:
        total += component * component
    return total


@graphmagic.jit
def decorated(vector: tuple[float, ...]) -> float:
    total = 0.0
    for component in vector:
        total += component * component
    return total


def main() -> None:
    functions = {"plain": norm, "@jit": decorated, "jit(plain)": graphmagic.jit(norm)}
    timers = {name: timeit.Timer("call((1.0, 2.0, 3.0))", globals={"call": each}) for name, each in functions.items()}
    rounds = [{name: timer.timeit(CALLS) / CALLS for name, timer in timers.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in functions}
    for name, seconds in best.items():
        print(f"{name:12}{seconds * 1e9:6.0f} ns{seconds / best['plain']:6.1f} times the plain call")


if __name__ == "__main__":
    main()

"""Planets in orbit, with a vector class that has __slots__, operators and a property."""

# %%
import math


class Vec:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x = x
        self.y = y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)

    @property
    def norm(self):
        return math.sqrt(self.x**2 + self.y**2)


class Body:
    def __init__(self, name, mass, pos, vel):
        self.name, self.mass, self.pos, self.vel = name, mass, pos, vel

    @property
    def kinetic_energy(self):
        return 0.5 * self.mass * self.vel.norm**2

    def acceleration(self, bodies):
        acc = Vec(0, 0)
        for other in bodies:
            if other is not self:
                r = other.pos - self.pos
                acc += r * (G * other.mass / r.norm**3)
        return acc


G = 4 * math.pi**2
planets = {"Venus": (2.4e-6, 0.72), "Earth": (3.0e-6, 1.0), "Mars": (3.2e-7, 1.52), "Jupiter": (9.5e-4, 5.2)}

# %% graphjit
bodies = [Body("Sun", 1.0, Vec(0, 0), Vec(0, 0))]
for name, (mass, a) in planets.items():
    bodies.append(Body(name, mass, Vec(a, 0), Vec(0, math.sqrt(G / a))))
dt = 0.001
energy = []
for step in range(15_000):
    for body in bodies:
        body.vel += body.acceleration(bodies) * dt
    for body in bodies:
        body.pos += body.vel * dt
    if step % 100 == 0:
        energy.append(sum(body.kinetic_energy for body in bodies))

"""A call centre as a discrete-event simulation, with dataclasses, a heap of events and a deque."""

# %%
import heapq
import random
from collections import deque
from dataclasses import dataclass, field


@dataclass
class Call:
    arrived: float
    duration: float
    answered: float = 0.0

    @property
    def wait(self):
        return self.answered - self.arrived


@dataclass
class CallCentre:
    free_agents: int
    waiting: deque = field(default_factory=deque)
    events: list = field(default_factory=list)
    served: list = field(default_factory=list)

    def schedule(self, time, kind):
        heapq.heappush(self.events, (time, kind))

    def run(self, until, arrival_rate, mean_duration):
        self.schedule(0.0, "arrival")
        while self.events:
            now, kind = heapq.heappop(self.events)
            if kind == "arrival":
                self.waiting.append(Call(now, random.expovariate(1 / mean_duration)))
                if now < until:
                    self.schedule(now + random.expovariate(arrival_rate), "arrival")
            else:
                self.free_agents += 1
            while self.free_agents and self.waiting:
                call = self.waiting.popleft()
                call.answered = now
                self.free_agents -= 1
                self.served.append(call)
                self.schedule(now + call.duration, "hang up")


# %% graphjit
random.seed(5)
service_level = {}
for n_agents in (9, 10, 11, 12):
    centre = CallCentre(n_agents)
    centre.run(until=25_000, arrival_rate=2.0, mean_duration=4.0)
    service_level[n_agents] = sum(call.wait < 0.5 for call in centre.served) / len(centre.served)

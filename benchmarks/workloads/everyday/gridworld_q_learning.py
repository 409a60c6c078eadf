"""Q-learning on a cliff walk, with an environment class and np.random in the loop."""

# %%
import numpy as np


class CliffWalk:
    moves = [(-1, 0), (1, 0), (0, -1), (0, 1)]

    def __init__(self, rows=4, cols=12):
        self.rows, self.cols = rows, cols

    def reset(self):
        self.state = (self.rows - 1, 0)
        return self.state

    def step(self, action):
        dr, dc = self.moves[action]
        r = min(max(self.state[0] + dr, 0), self.rows - 1)
        c = min(max(self.state[1] + dc, 0), self.cols - 1)
        if r == self.rows - 1 and 0 < c < self.cols - 1:
            return self.reset(), -100, False
        self.state = (r, c)
        return self.state, -1, self.state == (self.rows - 1, self.cols - 1)


alpha, gamma, epsilon, n_episodes = 0.1, 0.99, 0.1, 3000

# %% graphjit
np.random.seed(1)
env = CliffWalk()
Q = np.zeros((env.rows, env.cols, 4))
returns = []
for episode in range(n_episodes):
    state, done, total = env.reset(), False, 0
    while not done:
        if np.random.uniform() < epsilon:
            action = np.random.choice(4)
        else:
            action = np.argmax(Q[state])
        next_state, reward, done = env.step(action)
        Q[state][action] += alpha * (reward + gamma * np.max(Q[next_state]) - Q[state][action])
        state = next_state
        total += reward
    returns.append(total)

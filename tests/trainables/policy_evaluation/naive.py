"""The algorithms as their formulas read, with d×d matrices and stored gradients.

Each yields x = (θ, ω) after every gradient evaluation. Only the random draws are the product's.
"""

import itertools

import numpy as np

from trainables.policy_evaluation import sampling


class Naive:
    def __init__(self, params, data, seed):
        self.data, self.seed = data, seed
        self.use(params)
        train = data.train
        self.phi, self.next_phi = train.features[train.states], train.features[train.next_states]
        self.n, self.d = self.phi.shape
        stored = np.array([data.theta0, data.omega0])
        self.start = stored if params["stored_start"] else np.zeros((2, self.d))
        self.draws = (sampling.uniform(seed, self.n, range(k, k + 1))[0] for k in itertools.count())

    def use(self, params):
        """Take these step sizes and penalties from the next gradient on."""
        self.params = params
        self.sigma = np.array([[params["sigma_theta"]], [params.get("sigma_omega", 0)]])

    def matrices(self, t):
        phi = self.phi[t]
        A = np.outer(phi, phi - self.data.gamma * self.next_phi[t])
        return A, self.data.train.rewards[t] * phi, np.outer(phi, phi)

    def mspbe(self, theta):
        A, b, C = (
            sum(terms) / self.n for terms in zip(*map(self.matrices, range(self.n)), strict=True)
        )
        return 0.5 * (A @ theta - b) @ np.linalg.solve(C, A @ theta - b)

    def g(self, t, x):
        theta, omega = x
        A, b, C = self.matrices(t)
        ridge = self.params["rho_ac"] * np.eye(self.d)
        g_theta = self.params["rho"] * theta - (A + ridge).T @ omega
        g_omega = (A + ridge) @ theta - b + (C + ridge) @ omega + self.params["rho_omega"] * omega
        return np.array([g_theta, g_omega])

    def mean_g(self, indices, x):
        return np.mean([self.g(t, x) for t in indices], axis=0)

    def gtd2(self):
        x = self.start
        for t in self.draws:
            x = x - self.sigma * self.g(t, x)
            yield x

    def pdbg(self):
        x = self.start
        while True:
            yield from itertools.repeat(x, self.n - 1)
            x = x - self.sigma * self.mean_g(range(self.n), x)
            yield x

    def saga(self):
        def without_rho(t, x):
            A, b, C = self.matrices(t)
            return np.array([-A.T @ x[1], A @ x[0] - b + C @ x[1]])

        x = self.start
        stored = np.array([without_rho(t, x) for t in range(self.n)])
        yield from itertools.repeat(x, self.n)
        for t in self.draws:
            direction = self.g(t, x) - stored[t] + stored.mean(axis=0)
            stored[t] = without_rho(t, x)
            x = x - self.sigma * direction
            yield x

    def epochs(self, batch_size, inner_steps):
        x = self.start
        for epoch in itertools.count():
            size = batch_size(epoch)
            batch = np.concatenate(list(sampling.batch(self.seed, self.n, epoch, size)))
            snapshot, mu, used = x, self.mean_g(batch, x), self.params
            yield from itertools.repeat(x, size)
            for t in itertools.islice(self.draws, inner_steps(epoch)):
                if self.params is not used:
                    mu, used = self.mean_g(batch, snapshot), self.params
                x = x - self.sigma * (self.g(t, x) - self.g(t, snapshot) + mu)
                yield x

    def svrg(self):
        m = round(self.params["inner_loop_multiplier"] * self.n)
        return self.epochs(lambda _: self.n, lambda _: m)

    def batch_svrg(self):
        m = round(self.params["inner_loop_multiplier"] * self.n)
        first = self.params["batch_svrg_init_ratio"] * self.n
        factor = self.params["batch_svrg_increment_ratio"]
        return self.epochs(lambda epoch: min(self.n, round(first * factor**epoch)), lambda _: m)

    def scsg(self):
        B = round(self.params["scsg_batch_size_ratio"] * self.n)
        if not self.params["use_geometric_dist"]:
            return self.epochs(lambda _: B, lambda _: B)
        return self.epochs(lambda _: B, lambda e: sampling.geometric(self.seed, e, 1 / (B + 1)))

    def td(self, corrected=False, emphatic=False):
        (theta, omega), (sigma_theta, sigma_omega) = self.start, self.sigma
        gamma, lam = self.data.gamma, self.params["et_lambda"]
        for t in itertools.cycle(range(self.n)):
            phi, next_phi = self.phi[t], self.next_phi[t]
            if self.data.train.restarts[t]:
                z, F = 0, 0
            F = 1 + gamma * F
            z = gamma * lam * z + (lam + (1 - lam) * F if emphatic else 1) * phi
            delta = self.data.train.rewards[t] - (phi - gamma * next_phi) @ theta
            correction = gamma * (1 - lam) * (z @ omega) * next_phi if corrected else 0
            theta = theta + sigma_theta * (delta * z - correction)
            omega = omega + sigma_omega * (delta * z - (phi @ omega) * phi)
            yield np.array([theta, omega] if corrected else [theta])

    def tdc(self):
        return self.td(corrected=True)

    def etd(self):
        return self.td(emphatic=True)

    def reports(self, name, count):
        """x at each of the first `count` reports."""
        per_pass = self.params["reports_per_pass"]
        visited = list(itertools.islice(getattr(self, name)(), self.n * count // per_pass))
        return np.array([visited[self.n * (k + 1) // per_pass - 1] for k in range(count)])

"""Kernels that take one step at a time. Their arguments are explained in ../kernels.py.

The rows φ and u = φ − γφ' of a few samples are gathered once for the whole cohort. A step is then
one loop over d that updates the vectors of two members and takes the dot products of the next step.
"""

from trainables.policy_evaluation.data.dataset import Floats
from trainables.policy_evaluation.native.compiler import compiled
from trainables.policy_evaluation.native.lanes import (
    load,
    load_one,
    prefetch,
    row,
    store,
    store_one,
    team_at,
    total,
    zeros,
)
from trainables.policy_evaluation.native.layout import CHUNK, LANES
from trainables.policy_evaluation.sampling import Samples

_NEGLIGIBLE = 1e-150
"""An unfed trace would decay into denormal numbers, which are a hundred times slower, and stay."""


@compiled
def _gather(features: Floats, gamma: float, rows: Floats, samples: Samples, first: int) -> int:
    """Fill `rows` with φ and u from sample `first` on, and return how many there are.

    A chunk's last step takes dot products with a row beyond these, and they are dropped.
    """
    states, next_states = samples.states, samples.next_states
    d = features.shape[1]
    whole = d - d % LANES
    count = len(states) - first if len(states) - first < CHUNK else CHUNK
    for k in range(count):
        at = first + k
        soon = at + 1 if at + 1 < len(states) else at
        now, after = row(features, states[at]), row(features, next_states[at])
        soon_now, soon_after = row(features, states[soon]), row(features, next_states[soon])
        phi, u = row(rows, k, 0), row(rows, k, 1)
        for i in range(0, whole, LANES):
            prefetch(soon_now, i)
            prefetch(soon_after, i)
            value = load(now, i)
            store(phi, i, value)
            store(u, i, value - gamma * load(after, i))
        for i in range(whole, d):
            phi[i] = now[i]
            u[i] = now[i] - gamma * after[i]
    return count


@compiled
def saddle(
    features: Floats,
    gamma: float,
    rows: Floats,
    samples: Samples,
    offsets: tuple[int, ...],
    vectors: Floats,
    settings: Floats,
    table: Floats,
    moving: bool,
    weight: float,
    plain: bool,
) -> None:
    members, _, width = vectors.shape
    indices, rewards = samples.indices, samples.rewards
    for first in range(0, len(indices), CHUNK):
        count = _gather(features, gamma, rows, samples, first)
        for leader in range(0, members, len(offsets)):
            team = team_at(offsets, leader, members)
            thetas, omegas = row(vectors, team, 0), row(vectors, team, 1)
            theta_drifts, omega_drifts = row(vectors, team, 2), row(vectors, team, 3)
            own = row(settings, team)
            sigma_theta, sigma_omega = load_one(own, 0), load_one(own, 1)
            rho, rho_omega, rho_ac = load_one(own, 2), load_one(own, 3), load_one(own, 4)
            theta_kept, omega_to_theta = 1.0 - sigma_theta * rho, sigma_theta * rho_ac
            omega_kept = 1.0 - sigma_omega * (rho_ac + rho_omega)
            theta_to_omega = -1.0 * sigma_omega * rho_ac

            phi_omega = u_theta = zeros(team)
            for i in range(0, width, LANES):
                phi_omega = phi_omega + load(row(rows, 0, 0), i) * load(omegas, i)
                u_theta = u_theta + load(row(rows, 0, 1), i) * load(thetas, i)

            for k in range(count):
                a = total(phi_omega)
                e = rewards[first + k] - total(u_theta + phi_omega)
                if table.shape[1]:
                    if first + k + 2 < len(indices):
                        prefetch(row(table, team, indices[first + k + 2]), 0)
                    stored = row(table, team, indices[first + k])
                    old_a, old_e = load_one(stored, 0), load_one(stored, 1)
                    store_one(stored, 0, a)
                    store_one(stored, 1, e)
                    a, e = a - old_a, e - old_e
                along_u, along_phi = sigma_theta * a, sigma_omega * e
                phis, us = row(rows, k, 0), row(rows, k, 1)
                next_phis, next_us = row(rows, k + 1, 0), row(rows, k + 1, 1)

                phi_omega = u_theta = zeros(team)
                if plain:  # the usual case: LLVM would test the flags at every turn of the loop
                    for i in range(0, width, LANES):
                        theta = load(thetas, i) + load(theta_drifts, i) + along_u * load(us, i)
                        omega = load(omegas, i) + load(omega_drifts, i) + along_phi * load(phis, i)
                        store(thetas, i, theta)
                        store(omegas, i, omega)
                        phi_omega = phi_omega + load(next_phis, i) * omega
                        u_theta = u_theta + load(next_us, i) * theta
                    continue
                for i in range(0, width, LANES):
                    phi, u = load(phis, i), load(us, i)
                    theta, omega = load(thetas, i), load(omegas, i)
                    theta_drift, omega_drift = load(theta_drifts, i), load(omega_drifts, i)
                    if moving:
                        theta, omega = (
                            theta_drift + theta_kept * theta + omega_to_theta * omega,
                            omega_drift + omega_kept * omega + theta_to_omega * theta,
                        )
                        theta, omega = theta + along_u * u, omega + along_phi * phi
                        store(thetas, i, theta)
                        store(omegas, i, omega)
                    if weight:
                        store(theta_drifts, i, theta_drift + weight * along_u * u)
                        store(omega_drifts, i, omega_drift + weight * along_phi * phi)
                    phi_omega = phi_omega + load(next_phis, i) * omega
                    u_theta = u_theta + load(next_us, i) * theta


@compiled
def traces(
    features: Floats,
    gamma: float,
    rows: Floats,
    samples: Samples,
    offsets: tuple[int, ...],
    vectors: Floats,
    settings: Floats,
    follow_on: Floats,
    corrected: bool,
    emphatic: bool,
) -> None:
    members, _, width = vectors.shape
    rewards, restarts = samples.rewards, samples.restarts
    for first in range(0, len(rewards), CHUNK):
        count = _gather(features, gamma, rows, samples, first)
        for leader in range(0, members, len(offsets)):
            team = team_at(offsets, leader, members)
            thetas, omegas = row(vectors, team, 0), row(vectors, team, 1)
            traces, own = row(vectors, team, 2), row(settings, team)
            sigma_theta, sigma_omega, lam = load_one(own, 0), load_one(own, 1), load_one(own, 2)
            F = load_one(row(follow_on, team), 0)

            u_theta = phi_omega = z_omega = zeros(team)
            for i in range(0, width, LANES):
                u_theta = u_theta + load(row(rows, 0, 1), i) * load(thetas, i)
                phi_omega = phi_omega + load(row(rows, 0, 0), i) * load(omegas, i)
                z_omega = z_omega + load(traces, i) * load(omegas, i)

            for k in range(count):
                carried = 0.0 if restarts[first + k] else gamma
                decay, F = carried * lam, 1.0 + carried * F
                delta = rewards[first + k] - total(u_theta)
                theta_along_z, u_theta = sigma_theta * delta, zeros(team)
                phis, next_us = row(rows, k, 0), row(rows, k + 1, 1)
                if not corrected:
                    emphasis = lam + (1.0 - lam) * F if emphatic else zeros(team) + 1.0
                    for i in range(0, width, LANES):
                        z = emphasis * load(phis, i) + decay * load(traces, i)
                        theta = load(thetas, i) + theta_along_z * z
                        store(traces, i, z)
                        store(thetas, i, theta)
                        u_theta = u_theta + load(next_us, i) * theta
                    continue

                # The new trace is φ + γλz, and γφ' = φ − u.
                correction = sigma_theta * (1.0 - lam) * total(phi_omega + decay * z_omega)
                omega_along_z, omega_along_phi = sigma_omega * delta, sigma_omega * total(phi_omega)
                us, next_phis = row(rows, k, 1), row(rows, k + 1, 0)
                phi_omega = z_omega = zeros(team)
                for i in range(0, width, LANES):
                    phi = load(phis, i)
                    z = phi + decay * load(traces, i)
                    theta = load(thetas, i) + theta_along_z * z - correction * (phi - load(us, i))
                    omega = load(omegas, i) + omega_along_z * z - omega_along_phi * phi
                    store(traces, i, z)
                    store(thetas, i, theta)
                    store(omegas, i, omega)
                    phi_omega = phi_omega + load(next_phis, i) * omega
                    z_omega = z_omega + z * omega
                    u_theta = u_theta + load(next_us, i) * theta

            store_one(row(follow_on, team), 0, F)
            for trace in traces:
                for i in range(width):
                    trace[i] = 0.0 if abs(trace[i]) < _NEGLIGIBLE else trace[i]

"""The kernels on a GPU, in Triton. Their arguments are explained in kernels.py.

One program is one member, and its vectors stay in registers for all the samples of a call. Every
program walks the same samples, so the feature rows come from the cache.
"""

import logging
import os
from typing import Any

import torch
import triton
import triton.language as tl

from trainables.policy_evaluation.data.dataset import Floats
from trainables.policy_evaluation.kernels import Array, Compiler, Kernels
from trainables.policy_evaluation.sampling import Samples

# Triton would otherwise compile again for a count that is 1 or a multiple of 16.
_kernel: Compiler = triton.jit(do_not_specialize=["count", "table_rows"])
_helper: Compiler = triton.jit

MAX_WIDTH_IN_REGISTERS = 4_096
"""A step holds six vectors of float64, and a multiprocessor has 256 KB of registers."""


def warps_for(width: int) -> int:
    """Within one warp, a dot product needs no shared memory. So use as few as the width allows."""
    return min(16, max(1, width // 256))


class GpuKernels(Kernels):
    def __init__(self, features: Floats, gamma: float, device: str) -> None:
        # Triton's interpreter runs these same kernels on tensors in ordinary memory.
        self._device = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else device
        self._features, self._gamma = self.put(features), gamma
        self.width = max(32, triton.next_power_of_2(features.shape[1]))
        if self.width > MAX_WIDTH_IN_REGISTERS:
            logging.getLogger("trainables").warning(
                f"With over {MAX_WIDTH_IN_REGISTERS:,} features, a trial's vectors do not fit in a "
                "GPU's registers, which slows it. Without `resources`, the faster device is taken."
            )

    def zeros(self, *shape: int) -> Array:
        return torch.zeros(shape, dtype=torch.float64, device=self._device)

    def put(self, array: Any) -> Array:
        return torch.tensor(array, device=self._device)

    def fetch(self, array: Array) -> Floats:
        fetched: Floats = array.cpu().numpy()
        return fetched

    def saddle(
        self,
        samples: Samples,
        vectors: Array,
        settings: Array,
        table: Array,
        moving: bool,
        weight: float,
    ) -> None:
        stored = table.shape[1] > 0
        self._launch(
            saddle,
            samples,
            weight,
            vectors,
            settings=settings,
            # An empty tensor has no address, so another stands in for one that is not read.
            indices=self.put(samples.indices if stored else samples.indices[:1]),
            table=table if stored else settings,
            table_rows=table.shape[1],
            STORED=stored,
            MOVING=moving,
            AVERAGING=weight != 0,
        )

    def traces(
        self,
        samples: Samples,
        vectors: Array,
        settings: Array,
        follow_on: Array,
        corrected: bool,
        emphatic: bool,
    ) -> None:
        self._launch(
            traces,
            samples,
            0.0,
            vectors,
            settings=settings,
            restarts=self.put(samples.restarts.view("int8")),
            follow_on=follow_on,
            CORRECTED=corrected,
            EMPHATIC=emphatic,
        )

    def _launch(
        self, kernel: Any, samples: Samples, weight: float, vectors: Array, **own: Any
    ) -> None:
        # As arguments of their own, Python floats would be rounded to float32.
        scalars = torch.tensor([self._gamma, weight], dtype=torch.float64, device=self._device)
        with torch.cuda.device(vectors.get_device()):
            kernel[(len(vectors),)](
                features=self._features,
                scalars=scalars,
                states=self.put(samples.states),
                next_states=self.put(samples.next_states),
                rewards=self.put(samples.rewards),
                count=len(samples.rewards),
                vectors=vectors,
                D=self._features.shape[1],
                WIDTH=self.width,
                num_warps=warps_for(self.width),
                **own,
            )


@_helper
def _rows(
    features: tl.tensor,
    states: tl.tensor,
    next_states: tl.tensor,
    k: tl.tensor,
    gamma: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Any:
    """φ and u = φ − γφ' of sample k."""
    i = tl.arange(0, WIDTH)
    phi = tl.load(features + tl.load(states + k).to(tl.int64) * D + i, i < D, 0.0)
    after = tl.load(features + tl.load(next_states + k).to(tl.int64) * D + i, i < D, 0.0)
    return phi, phi - gamma * after


@_kernel
def saddle(
    features: tl.tensor,
    scalars: tl.tensor,
    states: tl.tensor,
    next_states: tl.tensor,
    rewards: tl.tensor,
    count: tl.tensor,
    vectors: tl.tensor,
    settings: tl.tensor,
    indices: tl.tensor,
    table: tl.tensor,
    table_rows: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    STORED: tl.constexpr,
    MOVING: tl.constexpr,
    AVERAGING: tl.constexpr,
) -> None:
    member = tl.program_id(0).to(tl.int64)
    gamma, weight = tl.load(scalars), tl.load(scalars + 1)
    own = settings + member * 5
    sigma_theta, sigma_omega = tl.load(own), tl.load(own + 1)
    rho, rho_omega, rho_ac = tl.load(own + 2), tl.load(own + 3), tl.load(own + 4)
    theta_kept, omega_to_theta = 1 - sigma_theta * rho, sigma_theta * rho_ac
    omega_kept, theta_to_omega = 1 - sigma_omega * (rho_ac + rho_omega), -sigma_omega * rho_ac
    at = vectors + member * 4 * WIDTH + tl.arange(0, WIDTH)
    theta, omega = tl.load(at), tl.load(at + WIDTH)
    theta_drift, omega_drift = tl.load(at + 2 * WIDTH), tl.load(at + 3 * WIDTH)

    for k in range(count):
        phi, u = _rows(features, states, next_states, k, gamma, D, WIDTH)
        a = tl.sum(phi * omega)
        e = tl.load(rewards + k) - tl.sum(u * theta) - a
        if STORED:
            stored = table + (member * table_rows + tl.load(indices + k)) * 2
            old_a, old_e = tl.load(stored), tl.load(stored + 1)
            # Every thread reads these, and one writes them.
            tl.debug_barrier()
            tl.store(stored, a)
            tl.store(stored + 1, e)
            tl.debug_barrier()
            a, e = a - old_a, e - old_e
        along_u, along_phi = sigma_theta * a, sigma_omega * e
        if MOVING:
            theta, omega = (
                theta_drift + theta_kept * theta + omega_to_theta * omega + along_u * u,
                omega_drift + omega_kept * omega + theta_to_omega * theta + along_phi * phi,
            )
        if AVERAGING:
            theta_drift += weight * along_u * u
            omega_drift += weight * along_phi * phi

    tl.store(at, theta)
    tl.store(at + WIDTH, omega)
    tl.store(at + 2 * WIDTH, theta_drift)
    tl.store(at + 3 * WIDTH, omega_drift)


@_kernel
def traces(
    features: tl.tensor,
    scalars: tl.tensor,
    states: tl.tensor,
    next_states: tl.tensor,
    rewards: tl.tensor,
    count: tl.tensor,
    vectors: tl.tensor,
    settings: tl.tensor,
    restarts: tl.tensor,
    follow_on: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    CORRECTED: tl.constexpr,
    EMPHATIC: tl.constexpr,
) -> None:
    member = tl.program_id(0).to(tl.int64)
    gamma = tl.load(scalars)
    own = settings + member * 3
    sigma_theta, sigma_omega, lam = tl.load(own), tl.load(own + 1), tl.load(own + 2)
    at = vectors + member * 4 * WIDTH + tl.arange(0, WIDTH)
    theta, omega, z = tl.load(at), tl.load(at + WIDTH), tl.load(at + 2 * WIDTH)
    F = tl.load(follow_on + member)

    for k in range(count):
        phi, u = _rows(features, states, next_states, k, gamma, D, WIDTH)
        carried = gamma * (1 - tl.load(restarts + k)).to(tl.float64)
        if EMPHATIC:
            F = 1 + carried * F
            z = (lam + (1 - lam) * F) * phi + carried * lam * z
        else:
            z = phi + carried * lam * z
        delta = tl.load(rewards + k) - tl.sum(u * theta)
        theta += sigma_theta * delta * z
        if CORRECTED:
            theta -= sigma_theta * (1 - lam) * tl.sum(z * omega) * (phi - u)
            omega += sigma_omega * delta * z - sigma_omega * tl.sum(phi * omega) * phi

    tl.store(at, theta)
    tl.store(at + WIDTH, omega)
    tl.store(at + 2 * WIDTH, z)
    tl.store(follow_on + member, F)

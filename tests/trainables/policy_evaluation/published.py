"""The published SVRG results, and how close one dataset must come to them."""

import math

NAN = math.nan
THETAS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
ROWS = {
    1e-1: (NAN, NAN, NAN, NAN, NAN),
    1e-2: (6249.5, 0.001, 0.024, 0.228, 0.425),
    1e-3: (0.075, 0.002, 0.025, 0.231, 0.426),
    1e-4: (0.074, 0.026, 0.060, 0.260, 0.433),
    1e-5: (0.159, 0.150, 0.198, 0.377, 0.454),
    1e-6: (0.208, 0.239, 0.361, 0.450, 0.463),
}
PUBLISHED = {
    (omega, theta): value
    for omega, row in ROWS.items()
    for theta, value in zip(THETAS, row, strict=True)
}
"""Peng (2019), table A-1: SVRG's mspbe after 50 passes, by (sigma_omega, sigma_theta)."""


def table_faults(found):
    """Where `found` is further from the published means than one dataset can be expected to be."""
    faults = []
    for cell, published in PUBLISHED.items():
        if math.isnan(published) and math.isfinite(found[cell]):
            faults.append(f"{cell} did not diverge")
        # The cell (1e-3, 1e-2) was published as 0.075 ± 0.079.
        if 0.02 <= published <= 1 and cell != (1e-3, 1e-2):
            factor = 2.5 if cell[1] == 1e-2 else 2
            if not published / factor <= found[cell] <= published * factor:
                faults.append(f"{cell} is {found[cell]:.3g}, not about {published}")
    best = sorted((cell for cell in found if math.isfinite(found[cell])), key=found.get)[:2]
    if set(best) != {(1e-2, 1e-3), (1e-3, 1e-3)}:
        faults.append(f"the best cells are {best}")
    return faults

"""The smoothing scales and subspaces of the consensus method's mixtures."""

from dataclasses import dataclass

import numpy as np

from ...core.spatial_graph import SpatialGraph
from .refinement import POTTS_COUPLING
from .smoothing import compute_coherent_axes

_SMOOTHING_SCALES = (0.5, 1.0, 2.0)  # multiples of the selected number of smoothing steps
_AXIS_COUNTS = (6, 10, 15, 22, 30)
# For a tissue whose spots resolve its regions by themselves:
_FINE_STEP_COUNTS = (0.3, 0.6, 1.0)
_FINE_AXES_PER_DOMAIN = (0.75, 1.25, 2, 3, 5)
_FINE_POTTS_COUPLING = 2.0
_MIN_AXES = 3


@dataclass(frozen=True)
class EnsembleDesign:
    """There is one mixture for each number of smoothing steps and each projection."""

    step_counts: tuple[float, ...]
    projections: list[np.ndarray]
    potts_coupling: float

    def describe(self) -> str:
        return (
            "Domains are the average-linkage consensus of "
            f"{len(self.step_counts) * len(self.projections)} Gaussian mixtures, fitted after "
            f"{self.step_counts[0]:g} to {self.step_counts[-1]:g} rounds of averaging, with "
            "borders refined by a Potts model."
        )


def design_ensemble(
    components: np.ndarray, spatial_graph: SpatialGraph, n_domains: int, smoothing_steps: int
) -> EnsembleDesign:
    """Choose the mixtures for a tissue in which `smoothing_steps` predict a spot best.

    If that is one step, a spot's deviation from its neighbors is mostly signal, such as a tumor
    nest or a thin layer. Smoothing would erase it, and coherent axes would favor faint gradients.
    """
    identity = np.eye(components.shape[1], dtype=np.float32)
    bases = [identity, compute_coherent_axes(components, spatial_graph)[0]]
    if smoothing_steps > 1:
        return EnsembleDesign(
            tuple(scale * smoothing_steps for scale in _SMOOTHING_SCALES),
            [basis[:, :axis_count] for basis in bases for axis_count in _AXIS_COUNTS],
            POTTS_COUPLING,
        )
    # Half whitening lets a small, distinct region compete with the leading components.
    deviations = components.std(axis=0)
    bases.append(identity / np.sqrt(np.maximum(deviations, 1e-3 * deviations.max() + 1e-30)))
    axis_counts = [max(round(factor * n_domains), _MIN_AXES) for factor in _FINE_AXES_PER_DOMAIN]
    return EnsembleDesign(
        _FINE_STEP_COUNTS,
        [basis[:, :axis_count] for basis in bases for axis_count in axis_counts],
        _FINE_POTTS_COUPLING,
    )

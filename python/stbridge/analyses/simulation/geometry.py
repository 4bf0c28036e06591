"""The layout of one simulated sample: coordinates, domains and depth."""

from dataclasses import dataclass

import numpy as np

_PITCH = {"spots": 100.0, "cells": 12.0}  # microns


@dataclass(frozen=True)
class SampleLayout:
    coords: np.ndarray
    """In microns."""
    unit_coords: np.ndarray
    """The same coordinates, in a square of side about 1 around the origin."""
    domain: np.ndarray
    depth: np.ndarray
    """Relative sequencing depth, with a mean of 1."""


def draw_layout(n_spots: int, n_domains: int, kind: str, rng: np.random.Generator) -> SampleLayout:
    width = int(np.ceil(np.sqrt(n_spots * np.sqrt(0.75))))
    row, column = np.divmod(np.arange(n_spots), width)
    lattice = np.column_stack([column + row % 2 / 2, row * np.sqrt(0.75)])
    if kind == "cells":
        lattice += rng.uniform(-0.4, 0.4, lattice.shape)
    unit_coords = (lattice - lattice.mean(axis=0)) / width
    depth = np.exp(0.3 * _draw_smooth_field(unit_coords, rng) + rng.normal(0, 0.3, n_spots))
    return SampleLayout(
        lattice * _PITCH[kind],
        unit_coords,
        _draw_domains(unit_coords, n_domains, rng),
        depth / depth.mean(),
    )


def angle_to_vector(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def _draw_smooth_field(unit_coords: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a smooth random field with a variance of about 1, as a sum of plane waves."""
    field = np.zeros(len(unit_coords))
    for angle, phase in rng.uniform(0, 2 * np.pi, (4, 2)):
        field += np.sin(unit_coords @ angle_to_vector(angle) * rng.uniform(4, 9) + phase)
    return field / np.sqrt(2)


def _draw_domains(unit_coords: np.ndarray, n_domains: int, rng: np.random.Generator) -> np.ndarray:
    """Draw wavy layers, of which the second is thin, then blobs, of which the last is rare."""
    n_blobs = (n_domains - 1) // 2
    n_layers = n_domains - n_blobs
    rotation = rng.uniform(0, 2 * np.pi)
    domain = np.full(len(unit_coords), -1, np.int32)
    for blob in range(n_blobs):
        is_rare = blob == n_blobs - 1
        fraction = min(0.04, 0.2 / n_domains) if is_rare else 0.7 / n_domains
        size = max(round(fraction * len(unit_coords)), 1)
        center = 0.3 * angle_to_vector(rotation + 2 * np.pi * blob / n_blobs)
        distance = np.linalg.norm(unit_coords - center, axis=1)
        distance += 0.015 * _draw_smooth_field(unit_coords, rng)
        distance[domain >= 0] = np.inf
        domain[np.argpartition(distance, size)[:size]] = n_layers + blob

    height = unit_coords @ angle_to_vector(rotation) + 0.04 * _draw_smooth_field(unit_coords, rng)
    unassigned = np.flatnonzero(domain < 0)
    widths = rng.uniform(0.8, 1.2, n_layers)
    if n_layers > 2:
        widths[1] = 0.3
    sizes = 1 + np.floor(widths / widths.sum() * (len(unassigned) - n_layers)).astype(int)
    sizes[0] += len(unassigned) - sizes.sum()
    domain[unassigned[np.argsort(height[unassigned])]] = np.repeat(np.arange(n_layers), sizes)
    return domain

"""A simulated tissue as an AnnData."""

from anndata import AnnData

from ..analyses.simulation import analysis
from ..analyses.simulation.parameters import SimulationKind


def simulate(
    n_spots: int = 3000,
    n_genes: int = 500,
    n_domains: int = 5,
    *,
    kind: SimulationKind = "spots",
    n_sections: int = 1,
    depth: float | None = None,
    density: float | None = None,
    random_state: int = 0,
) -> AnnData:
    """Simulate a tissue with known domains, cell types and spatially variable genes.

    Parameters
    ----------
    n_spots
        The number of spots or cells, over all sections.
    n_genes
        The number of genes.
    n_domains
        The number of domains: wavy layers and blobs. With 3 or more, one blob is rare; with 4 or
        more, one layer is thin.
    kind
        ``"spots"`` are mixtures of cells on a hexagonal lattice; ``"cells"`` are single cells.
    n_sections
        Sections share domains and genes, and differ in layout and by a technical factor for each
        gene. Their coordinates overlap, so analyze them with ``sample_key="sample"``.
    depth
        The mean total count of a spot. The default is 1,000 for spots and 250 for cells.
    density
        Instead of `depth`, the fraction of non-zero entries in the matrix, up to 0.95.
    random_state
        The random seed.

    Returns
    -------
    An AnnData with integer CSR counts in ``X``, and

    ``obsm["spatial"]``
        Coordinates in microns.
    ``obs["annotation"]``, ``obs["cell_type"]``, ``obs["sample"]``
        The true domain, the most frequent cell type, and the section.
    ``var["role"]``
        ``"hotspot"``, ``"streak"``, ``"gradient"``, a ``"domain"`` or ``"cell_type"`` marker, or
        ``"flat"``: the same expected fraction of the counts throughout a section.
    ``var["marker_of"]``, ``var["fold_change"]``
        The domain or cell type of a marker, and each gene's maximum fold change.
    ``uns["simulation"]``
        The options and the version.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(300, 50, n_domains=3)
    >>> adata.shape
    (300, 50)
    >>> list(adata.obs["annotation"].cat.categories)
    ['domain_1', 'domain_2', 'domain_3']
    """
    simulation = analysis.simulate_dataset(
        n_spots=n_spots,
        n_genes=n_genes,
        n_domains=n_domains,
        kind=kind,
        n_sections=n_sections,
        depth=depth,
        density=density,
        random_state=random_state,
    )
    adata = AnnData(
        simulation.counts,
        obs=simulation.obs,
        var=simulation.var,
        uns={"simulation": simulation.record},
    )
    adata.obsm["spatial"] = simulation.coords
    return adata

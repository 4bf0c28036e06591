import anndata
import numpy as np
import pytest

import stbridge
from stbridge.core.cell_measurements import compute_control_counts
from stbridge.io.anndata_adapter import to_dataset
from stbridge.io.observation_unit import detect_observation_unit, record_observation_unit

RNG = np.random.default_rng(0)
LATTICE = np.indices((30, 30)).reshape(2, -1).T.astype(float)
IRREGULAR = RNG.uniform(0, 30, LATTICE.shape)
BEADS = (LATTICE + RNG.normal(0, 0.02, LATTICE.shape))[RNG.random(len(LATTICE)) < 0.3]
AREAS = RNG.gamma(5, size=len(LATTICE))


def create_anndata(coords, **columns):
    adata = anndata.AnnData(np.ones((len(coords), 3)), obsm={"spatial": coords})
    adata.obs = adata.obs.assign(**columns)
    return adata


def detect_unit(adata, **options):
    unit = detect_observation_unit(to_dataset(adata, **options), adata.uns)
    return unit.is_cell, unit.is_assumed


@pytest.mark.parametrize(
    ("coords", "columns", "expected"),
    [
        (LATTICE, {}, (False, False)),
        (LATTICE, {"nucleus_area": AREAS}, (False, False)),
        (BEADS, {}, (False, True)),
        (IRREGULAR, {}, (True, True)),
        (IRREGULAR, {"Area.um2": AREAS}, (True, False)),
        (IRREGULAR, {"area": "cortex"}, (True, True)),
        (IRREGULAR, {"xenium_cell_id": "aaaaaaaa-1"}, (True, False)),
        (IRREGULAR, {"visium_barcode": "cellid_000000001-1"}, (True, False)),
        (IRREGULAR, {"visium_barcode": "s_008um_00001_00001-1"}, (False, False)),
    ],
)
def test_unit_follows_the_evidence_at_any_rotation_and_scale(coords, columns, expected):
    for transform in (np.eye(2), np.array([[30.0, 40], [-40, 30]])):
        assert detect_unit(create_anndata(coords @ transform, **columns)) == expected


def test_recorded_choice_overrides_the_evidence():
    adata = create_anndata(LATTICE)
    record_observation_unit(adata.uns, "cells")
    assert detect_unit(adata) == (True, False)


def test_sections_that_disagree_are_assumed_to_be_spots():
    adata = create_anndata(
        np.r_[LATTICE, IRREGULAR],
        sample=np.repeat(["a", "b"], len(LATTICE)),
        cell_area=np.r_[AREAS * np.nan, AREAS],
    )
    assert detect_unit(adata, sample_key="sample") == (False, True)


def test_public_sections_have_the_unit_of_their_platform(data_dir):
    cell_platforms = ("barista", "cosmx", "merfish", "osmfish", "seqfish", "starmap", "xenium")
    for path in (data_dir / "sections").glob("*.h5ad"):
        adata = anndata.read_h5ad(path, backed="r")
        is_cell, _ = detect_unit(adata, sample_key="sample" if "sample" in adata.obs else None)
        assert is_cell == path.name.startswith(cell_platforms), path.name


def test_control_counts_are_the_same_from_a_reader_and_from_features(tmp_path):
    counts = RNG.poisson(3, (20, 5))
    adata = create_anndata(IRREGULAR[:20])
    adata = anndata.AnnData(counts, obsm=dict(adata.obsm))
    adata.var_names = ["Gad1", "Blank-1", "Sst", "NegPrb1", "Blank-2"]
    adata.to_df().rename_axis("cell").to_csv(tmp_path / "cell_by_gene.csv")
    metadata = adata.obs.assign(center_x=IRREGULAR[:20, 0], center_y=IRREGULAR[:20, 1])
    metadata.rename_axis("EntityID").to_csv(tmp_path / "cell_metadata.csv")
    for source in (adata, stbridge.read(tmp_path)):
        assert compute_control_counts(to_dataset(source)).to_dict("list") == {
            "control_probe_counts": list(counts[:, 3]),
            "control_codeword_counts": list(counts[:, 1] + counts[:, 4]),
        }

import numpy as np
import pytest
from scipy import sparse

import stbridge as sb
from stbridge.core.coordinate_columns import AXIS_COLUMNS
from stbridge.r_runtime import session

pytestmark = [pytest.mark.r, pytest.mark.slow]

SETUP_CODE = """
counts <- Matrix::Matrix(
    as.numeric(0:11), 3, 4, sparse = TRUE, dimnames = list(c("A", "B", "C"), letters[1:4]))
coords <- cbind(x = c(a = 1, b = 2, c = 3, d = 4), y = c(8, 6, 7, 5))
"""


@pytest.fixture
def write_rds(tmp_path):
    """Saves the value of R code, which needs the R package `package`."""
    pytest.importorskip("anndata2ri")
    run = session.get_robjects().r

    def write(code, package="SpatialExperiment"):
        if not run(f"(suppressMessages(requireNamespace('{package}', quietly = TRUE)))")[0]:
            pytest.skip(f"needs {package}")
        path = tmp_path / "input.rds"
        run(f"function(path) {{ {SETUP_CODE}\n saveRDS({{ {code} }}, path) }}")(str(path))
        return path

    return write


@pytest.mark.parametrize(
    ("package", "code"),
    [
        (
            "SeuratObject",
            """x <- SeuratObject::CreateSeuratObject(counts)
            centroids <- SeuratObject::CreateCentroids(as.data.frame(coords[4:1, ]))
            x[["fov"]] <- SeuratObject::CreateFOV(centroids, assay = "RNA"); x""",
        ),
        (
            "SpatialExperiment",
            """SingleCellExperiment::SingleCellExperiment(
                list(counts = counts), reducedDims = list(spatial = coords))""",
        ),
        (
            "SpatialExperiment",
            """SpatialExperiment::SpatialExperiment(
                list(counts = SparseArray::SparseArray(counts)), spatialCoords = coords)""",
        ),
    ],
    ids=["Seurat", "SingleCellExperiment", "SVT_SparseMatrix"],
)
def test_counts_and_coordinates_are_read(write_rds, package, code):
    adata = sb.read(write_rds(code, package))
    assert sparse.issparse(adata.X)
    np.testing.assert_array_equal(adata.X.toarray(), np.arange(12).reshape(4, 3))
    np.testing.assert_array_equal(adata.obsm["spatial"], [[1, 8], [2, 6], [3, 7], [4, 5]])
    assert list(adata.var_names) == ["A", "B", "C"]


def test_notes_from_r_are_stored(write_rds):
    code = "SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = coords)"
    notes = sb.read(write_rds(code)).uns["stbridge_notes"]
    assert notes == ["input: The coordinates are the columns 'x', 'y'."]


def test_undeclared_latin1_names_the_column(write_rds):
    code = """x <- SpatialExperiment::SpatialExperiment(counts, spatialCoords = coords)
    x$note <- rawToChar(as.raw(c(0x63, 0xe9))); x"""
    with pytest.raises(sb.InputError, match="column 'note' of colData is not valid UTF-8"):
        sb.read(write_rds(code))


def test_r_and_python_know_the_same_axis_columns():
    assert tuple(map(tuple, session.load_r_sources()[".axisColumns"])) == AXIS_COLUMNS


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fields_of_view_convert_as_one_section():
    adata = sb.simulate(60, 20)
    expected = adata.obsm["spatial_fov"] = adata.obsm["spatial"]
    adata.obsm["spatial"] = expected % 200
    adata.obs["fov"] = ["1", "2"] * 30
    adata.uns["spatial"] = {"1": {}, "2": {}}
    restored = sb.from_spe(sb.to_spe(adata))
    assert restored.obs["sample_id"].nunique() == 1
    np.testing.assert_array_equal(restored.obsm["spatial"], expected)
    np.testing.assert_array_equal(restored.obsm["spatial_original"], expected % 200)


def test_the_column_that_names_the_libraries_becomes_sample_id():
    adata = sb.simulate(60, 20)
    adata.obs["library_id"] = ["p", "q"] * 30
    entry = {"images": {"hires": np.zeros((2, 2, 3), np.uint8)}}
    adata.uns["spatial"] = {"is_single": False, "p": entry, "q": entry}
    assert list(sb.from_spe(sb.to_spe(adata)).obs["sample_id"]) == ["p", "q"] * 30


def test_a_single_stored_note_is_kept_whole(write_rds):
    path = write_rds(
        """SpatialExperiment::SpatialExperiment(list(counts = counts), spatialCoords = coords,
            metadata = list(stbridge_notes = "one note"))"""
    )
    assert sb.read(path).uns["stbridge_notes"][0] == "one note"

"""The models on a GPU: reproducibility, agreement with the CPU, and recovery of ground truth."""

import pickle

import numpy as np
import pytest
from benchmarks import spill_over
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as sb

torch = pytest.importorskip("torch")

pytestmark = [
    pytest.mark.torch,
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU"),
    pytest.mark.filterwarnings("error:.*[dD]eterministic"),
]

GRAPH_OPTIONS = {"n_hidden": 96, "n_latent": 6, "n_epochs": 5}
SCVIVA_OPTIONS = {"n_epochs": 3, "precision": "float32"}
SPOT2VECTOR_OPTIONS = GRAPH_OPTIONS | {"precision": "float32", "mix": 0.5}
CASES = {
    "star": (sb.StaR, GRAPH_OPTIONS),
    "star in batches": (sb.StaR, GRAPH_OPTIONS | {"batch_size": 500, "recipe": "published"}),
    "spot2vector": (sb.Spot2vector, SPOT2VECTOR_OPTIONS),
    "spot2vector in batches": (
        sb.Spot2vector,
        SPOT2VECTOR_OPTIONS
        | {"batch_size": 500, "genes_per_step": 40, "loss": "zinb", "prior": True},
    ),
    "visgp": (sb.VISGP, {"n_steps": 3}),
    "visgp with both kernels": (sb.VISGP, {"n_steps": 3, "kernel": "sum"}),
    "scviva": (sb.ScVIVA, SCVIVA_OPTIONS),
    "scviva with a mixture": (
        sb.ScVIVA,
        SCVIVA_OPTIONS | {"likelihood": "nb", "latent_prior": "mixture", "patience": 5},
    ),
}
parametrize_cases = pytest.mark.parametrize("case", CASES)


@pytest.fixture(scope="module")
def cells():
    return spill_over.simulate_spill_over(1500)


def fit_model(case, adata, device, **overrides):
    model_class, options = CASES[case]
    return model_class(device=device, **options | overrides).fit(adata)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def get_torch_state():
    rng_states = torch.get_rng_state(), torch.cuda.get_rng_state()
    return (
        [rng_state.tolist() for rng_state in rng_states],
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.get_num_threads(),
        torch.cuda.current_stream(),
    )


@parametrize_cases
def test_fit_is_reproducible_and_preserves_torch_state(case, cells):
    before = get_torch_state()
    first, second = fit_model(case, cells, None), fit_model(case, cells, "cuda:0")
    assert first.options["device"] == "cuda"
    np.testing.assert_array_equal(first.embed(cells), second.embed(cells))
    assert get_torch_state() == before


@parametrize_cases
def test_fit_runs_in_and_preserves_deterministic_mode(case, cells):
    torch.use_deterministic_algorithms(True)
    try:
        before = get_torch_state()
        fit_model(case, cells, "cuda").embed(cells)
        assert get_torch_state() == before
    finally:
        torch.use_deterministic_algorithms(False)


@parametrize_cases
def test_short_fit_matches_cpu(case, cells):
    gpu, cpu = (fit_model(case, cells, device).embed(cells) for device in ("cuda", "cpu"))
    assert compute_relative_error(gpu, cpu) < 1e-3


@pytest.mark.parametrize("case", ["spot2vector", "scviva"])
def test_bfloat16_is_close_to_float32(case, cells):
    reduced = fit_model(case, cells, "cuda", precision="bfloat16").embed(cells)
    assert 0 < compute_relative_error(reduced, fit_model(case, cells, "cuda").embed(cells)) < 0.05


@pytest.mark.parametrize("case", ["star", "spot2vector", "visgp", "scviva"])
@pytest.mark.parametrize(("source", "target"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_saved_model_loads_on_another_device(case, source, target, cells, tmp_path):
    model = fit_model(case, cells, source)
    model.save(tmp_path / "model")
    loaded, expected = type(model).load(tmp_path / "model", device=target), model.embed(cells)
    assert loaded.options["device"] == target
    assert compute_relative_error(loaded.embed(cells), expected) < 1e-5
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).embed(cells), expected)


def test_map_query_matches_cpu(cells):
    query = spill_over.simulate_spill_over(700, seed=1)
    mapped = (
        fit_model("scviva", cells, device).map_query(query, n_epochs=5)
        for device in ("cuda", "cpu")
    )
    assert compute_relative_error(*(model.normalised(query).to_numpy() for model in mapped)) < 1e-3


@pytest.mark.parametrize("method", ["star", "spot2vector"])
def test_find_domains_recovers_stripes(method):
    actual = sb.find_domains(simulate_stripes(), 3, method, device="cuda", copy=True).obs
    assert adjusted_rand_score(actual["truth"], actual["domain"]) > 0.9


def test_only_patterned_genes_have_a_spatial_share():
    spatial_fraction = sb.VISGP(device="cuda").fit(simulate_stripes()).table["spatial_share"]
    assert spatial_fraction[:30].min() > 0.15 > 3 * spatial_fraction[30:].max()


def test_niche_de_separates_markers_from_spill_over(cells):
    model = sb.ScVIVA(n_epochs=100, device="cuda").fit(cells)
    table = model.niche_de(cells, "side", "left", "right", cell_type="stroma")
    n_markers, n_spill_over, n_rejected = spill_over.count_marker_calls(table)
    assert n_markers >= 18 and n_spill_over >= 18 and n_rejected >= 0.9 * n_spill_over


def test_anchor_loss_matches_cpu(cells):
    anchor, spots, latent = sb.star_prior(cells, 5), torch.arange(50, 90), torch.ones(40, 5)
    actual = anchor(latent.cuda(), spots=spots.cuda())
    torch.testing.assert_close(actual, anchor(latent, spots=spots).cuda())


@pytest.mark.parametrize("model_class", [sb.StaR, sb.Spot2vector, sb.VISGP, sb.ScVIVA])
def test_gpu_memory_is_bounded_on_a_large_sample(model_class):
    adata = sb.simulate(60_000, 1000, kind="cells")
    model = model_class(device="cuda", **{"n_steps" if model_class is sb.VISGP else "n_epochs": 1})
    torch.cuda.reset_peak_memory_stats()
    model.fit(adata).embed(adata)
    assert torch.cuda.max_memory_allocated() < 3e9

"""Each optimized layer and loss matches its reference implementation in value and gradient."""

import tempfile

import numpy as np
import pytest
from scipy import sparse, stats

pytest.importorskip("torch_geometric")

import torch
from torch_geometric.nn import GATConv, GATv2Conv, GCNConv

from stbridge.analyses.graph_models.anchor_loss import AnchorLoss
from stbridge.analyses.graph_models.layers import GATLayer, GATv2Layer, GCNLayer
from stbridge.analyses.graph_models.spot2vector_module import normalize_adjacency
from stbridge.analyses.graph_models.star_module import StarNetwork
from stbridge.analyses.graph_models.zinb import ZeroInflatedLoss
from stbridge.core.neighbors import add_self_loops, build_neighbor_graph, build_similarity_graph
from stbridge.nn.batching import extract_subgraph
from stbridge.nn.sparse import SparseMatrix

pytestmark = [
    pytest.mark.torch,
    # Raised by torch-geometric when the reference layers are constructed.
    pytest.mark.filterwarnings("ignore:.*'typing._eval_type':DeprecationWarning"),
]

CPU, N_SPOTS = torch.device("cpu"), 60
RNG = np.random.default_rng(0)
VALUES = sparse.random_array((N_SPOTS, 90), density=0.2, rng=RNG, dtype=np.float32).tocsr()
DIRECTED = add_self_loops(
    build_similarity_graph(RNG.normal(size=(N_SPOTS, 3)), np.zeros(N_SPOTS, int), 4)
)
SPATIAL = add_self_loops(
    build_neighbor_graph(RNG.uniform(size=(N_SPOTS, 2)), np.zeros(N_SPOTS, int), 2)
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def to_edge_index(graph):
    targets, sources = graph.nonzero()
    return torch.tensor(np.stack([sources, targets])).long()


def assert_same_values_and_gradients(optimized, reference, actual, expected, inputs=()):
    weights = torch.randn(expected.shape)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad((output * weights).sum(), [*layer.parameters(), *inputs])
        for layer, output in ((optimized, actual), (reference, expected))
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def copy_random_weights(optimized, reference):
    for weight in reference.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    optimized.load_state_dict(reference.state_dict())
    return optimized, reference


@pytest.mark.parametrize("sizes", [(5, 70), (70, 5)])
def test_gat_layer_matches_gatconv(sizes):
    optimized, reference = copy_random_weights(GATLayer(*sizes), GATConv(*sizes))
    x = torch.randn(N_SPOTS, sizes[0], requires_grad=True)
    assert_same_values_and_gradients(
        optimized,
        reference,
        optimized(x, SparseMatrix(DIRECTED, CPU)),
        reference(x, to_edge_index(DIRECTED)),
        [x],
    )


def test_gat_layer_matches_gatconv_on_sparse_input():
    optimized, reference = copy_random_weights(GATLayer(90, 130), GATConv(90, 130))
    expected = reference(torch.tensor(VALUES.toarray()), to_edge_index(SPATIAL))
    assert_same_values_and_gradients(
        optimized,
        reference,
        optimized(SparseMatrix(VALUES, CPU), SparseMatrix(SPATIAL, CPU)),
        expected,
    )


def test_gram_matrices_give_the_squared_error():
    optimized, reference = copy_random_weights(GATLayer(8, 90), GATConv(8, 90))
    x = torch.randn(N_SPOTS, 8, requires_grad=True)
    expected = (
        (reference(x, to_edge_index(SPATIAL)) - torch.tensor(VALUES.toarray())).square().mean()
    )
    actual = optimized.compute_mean_squared_error(
        x, SparseMatrix(SPATIAL, CPU), SparseMatrix(VALUES, CPU)
    )
    assert_same_values_and_gradients(optimized, reference, actual, expected, [x])


@pytest.mark.parametrize("graph", [DIRECTED, DIRECTED.T.tocsr(), SPATIAL])
def test_gcn_layer_matches_gcnconv(graph):
    optimized, reference = copy_random_weights(
        GCNLayer(90, 70), GCNConv(90, 70, bias=False, add_self_loops=False)
    )
    actual = optimized(SparseMatrix(VALUES, CPU), SparseMatrix(normalize_adjacency(graph), CPU))
    assert_same_values_and_gradients(
        optimized,
        reference,
        actual,
        reference(torch.tensor(VALUES.toarray()), to_edge_index(graph)),
    )


def test_gatv2_layer_matches_gatv2conv():
    optimized, reference = copy_random_weights(
        GATv2Layer(20, 6), GATv2Conv(20, 6, bias=False, add_self_loops=False)
    )
    x = torch.randn(N_SPOTS, 20, requires_grad=True)
    assert_same_values_and_gradients(
        optimized,
        reference,
        optimized(x, SparseMatrix(DIRECTED, CPU)),
        reference(x, to_edge_index(DIRECTED)),
        [x],
    )


def compute_reference_loss(x, mean, theta, dropout, exact):
    e, lgamma = 1e-8 if exact else 0.01, torch.lgamma
    n = lgamma(theta + e) + lgamma(x + 1) - lgamma(x + theta + e)
    n = n + (x + theta) * torch.log(1 + mean / (theta + e))
    n = n + x * torch.log((theta + e) / (mean + e))
    if exact:
        zero = -torch.log(dropout + (1 - dropout) * torch.exp(-n))
        return torch.where(x == 0, zero, n - torch.log(1 - dropout))
    return (1 - dropout) * n - torch.log(torch.where(x == 0, dropout, 1 - dropout) + e)


@pytest.mark.parametrize("exact", [False, True])
def test_zero_inflated_losses_match_their_formulas(exact):
    x = torch.tensor(np.ceil(4 * VALUES.toarray())).double()
    outputs = [torch.randn(x.shape, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    terms = torch.nn.functional.softplus(outputs[0]), outputs[1].exp(), outputs[2].sigmoid()
    expected = (compute_reference_loss(x, *terms, exact) + 0.02 * terms[1]).mean()
    positions = x.flatten().nonzero().flatten()
    parameters = [torch.nn.functional.softplus(outputs[0]), outputs[1].exp(), outputs[2]]
    actual = ZeroInflatedLoss(exact, 0.01, 0.02)(parameters, positions, x.flatten()[positions])
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, outputs) for value in (actual, expected))
    )
    if exact:
        mean, theta, dropout = (part.detach().numpy() for part in terms)
        mass = (1 - dropout) * stats.nbinom.pmf(x, theta, theta / (theta + mean))
        cost = -np.log(mass + dropout * (x.numpy() == 0)) + 0.02 * theta
        assert actual.item() == pytest.approx(cost.mean(), rel=1e-6)


def test_anchor_is_the_annealed_kl_divergence():
    mean, latent, log_variance = torch.randn(3, N_SPOTS, 4)
    normal = torch.distributions.Normal
    kl = torch.distributions.kl_divergence(
        normal(latent, (log_variance / 2).exp()), normal(mean, 1)
    )
    anchor = AnchorLoss(mean.numpy(), 0.05)
    for epoch, fraction in [(0, 0), (200, 0), (300, 0.5), (400, 1), (799, 1)]:
        actual = anchor(latent, epoch / 800, log_variance=log_variance)
        torch.testing.assert_close(actual, 0.05 * fraction * kl.sum(dim=1).mean())


def test_mini_batch_losses_average_to_the_full_batch_loss(monkeypatch):
    monkeypatch.setattr(torch, "randn", torch.zeros)  # the draws would differ between batches
    network, anchor = StarNetwork(90, 16, 4), AnchorLoss(RNG.normal(size=(N_SPOTS, 4)), 0.05)

    def compute_loss(seeds):
        batch = extract_subgraph(VALUES, SPATIAL, seeds, 4, CPU)
        return network.compute_loss(batch, SparseMatrix(VALUES[seeds], CPU), anchor, 1.0)

    terms = sum(map(compute_loss, np.split(RNG.permutation(N_SPOTS), 20))) / 20
    torch.testing.assert_close(terms, compute_loss(np.arange(N_SPOTS)))


def test_a_layer_writes_no_files(tmp_path, monkeypatch):
    class NewLayer(GATLayer):
        """torch-geometric writes its files once for each class."""

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    NewLayer(3, 2)
    assert not list(tmp_path.iterdir())

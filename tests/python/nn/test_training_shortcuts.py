"""The faster training steps give the gradients and weights of their plain torch equivalents."""

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch


@pytest.mark.parametrize("chunk_rows", [1, 4, 10])
def test_chunked_loss_has_the_gradients_of_the_whole_loss(chunk_rows):
    from stbridge.nn.chunked_loss import sum_row_chunks

    generator = torch.Generator().manual_seed(0)
    inputs, weight, targets = (
        torch.randn(shape, generator=generator) for shape in ((10, 3), (3, 2), (10, 2))
    )
    leaves = inputs.requires_grad_(), weight.requires_grad_()

    def compute_loss(rows, chunks, weights):
        return (chunks[0] @ weights[0] - targets[rows]).square().sum()

    expected = compute_loss(slice(None), [inputs.tanh()], [weight])
    actual = sum_row_chunks(compute_loss, [inputs.tanh()], [weight], chunk_rows)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x, leaves) for x in (actual, expected)))


def test_direct_adam_equals_adam():
    from stbridge.nn.adam import DirectAdam

    actual, expected, unused = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(3))
    options = {"lr": 0.1, "eps": 0.01, "weight_decay": 0.2, "fused": True}
    direct = DirectAdam([{"params": [actual]}, {"params": [unused]}], **options)
    reference = torch.optim.Adam([expected], **options)
    for _ in range(5):
        actual.grad, expected.grad = actual.detach().cos(), expected.detach().cos()
        direct.update_weights()
        reference.step()
    assert torch.equal(actual, expected)
    assert torch.equal(unused, torch.arange(4.0))


def test_gaussian_row_loss_equals_the_normal_density():
    from stbridge.analyses.scviva.module import _GaussianRowLoss

    generator = torch.Generator().manual_seed(0)
    states = torch.randn(6, 4, generator=generator, requires_grad=True)
    rows, targets = torch.tensor([0, 2, 5]), torch.randn(3, 2, generator=generator)
    scales = torch.nn.functional.softplus(states[rows, 2:]) + 1e-4
    expected = -torch.distributions.Normal(states[rows, :2], scales).log_prob(targets).sum()
    actual = _GaussianRowLoss.apply(states, rows, targets)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x, states) for x in (actual, expected)))

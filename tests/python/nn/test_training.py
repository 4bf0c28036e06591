"""The training loop that the models share."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from stbridge.nn.training import TrainingConfig, train_network

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_final_weights_are_the_mean_of_the_last_quarter():
    network, weight_history = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False)), []

    def compute_loss(*_):
        weight_history.append(network[0].weight.item())
        return network[0].weight.sum()  # Adam then steps down by the learning rate

    train_network(
        network,
        np.arange(1),
        lambda _: None,
        compute_loss,
        TrainingConfig("", 8, 1, 0.1, 0, average_from=0.75),
    )
    assert network[0].weight.item() == pytest.approx(weight_history[0] - 0.75, abs=1e-5)

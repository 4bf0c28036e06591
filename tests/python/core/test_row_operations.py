import numpy as np
import pytest
from scipy import sparse

from stbridge.core.row_operations import multiply_to_dense


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("density", [0, 0.01, 0.2])  # empty, with empty rows, in several chunks
def test_multiply_to_dense_equals_the_dense_product(density, is_weighted):
    weights = sparse.random_array((300, 200), density=density, format="csr", rng=0)
    if not is_weighted:
        weights.data[:] = 1
    values = sparse.random_array((200, 400), density=0.5, format="csr", dtype=np.float32, rng=1)
    expected = weights.toarray() @ values.toarray()
    np.testing.assert_allclose(multiply_to_dense(weights, values), expected, rtol=1e-5)
    np.testing.assert_array_equal(weights.toarray() @ values.toarray(), expected)

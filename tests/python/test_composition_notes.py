"""The report notes the observations that its compositions exclude."""

import stbridge as sb
from stbridge.core.result import create_options_record
from stbridge.io.anndata_adapter import to_dataset
from stbridge.io.observation_unit import OBSERVATIONS_KEY
from stbridge.report.cell_type_results import collect_cell_type_results


def test_one_note_counts_cells_and_omits_the_unassigned_count(caplog):
    adata = sb.simulate(200, 60, 3)
    adata.uns[OBSERVATIONS_KEY] = create_options_record({"observations": "cells"})
    adata.obs["zone"] = ["a", "b"] * 100
    adata.obs["cell_type"] = [None] * 2 + ["T", "B"] * 99
    adata.obs["predicted"] = [None] * 4 + ["T", "B"] * 98
    adata.obs["predicted_confidence"] = 1.0
    dataset = to_dataset(adata)
    dataset.reserved_keys = {"obs": {}}
    adata.uns["predicted"] = create_options_record({}) | {"n_unassigned": 4}
    results = collect_cell_type_results(dataset, adata.uns, "zone", None, [])
    assert results.annotation_key == "predicted"
    assert [message for message in caplog.messages if "composition" in message] == [
        "The composition excludes cells without a domain or type: 2 for 'cell_type'."
    ]

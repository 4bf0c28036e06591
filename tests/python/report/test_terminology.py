from stbridge.report.terminology import replace_spot_with_cell


def test_prose_is_replaced_but_names_and_flags_are_not():
    names = "'hot spots', “spot”, spots.csv, n_spots, Spot2vector, --observations spots"
    text = f"spots: Spots in each spot's domain: {names}; 3 spots."
    assert replace_spot_with_cell(text) == f"spots: Cells in each cell's domain: {names}; 3 cells."

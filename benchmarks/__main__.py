"""Prints the tables of docs/benchmarks.md."""

import argparse
from functools import partial

from . import (
    calibration,
    cell_clusters,
    cell_labels,
    cell_type_fractions,
    colocalization,
    conditions,
    domain_checks,
    functions,
    gp_checks,
    gpu,
    gradients,
    graph_models,
    guided_domains,
    joint_domains,
    niche_checks,
    pair_checks,
    pool_checks,
    published_recipes,
    r_interface,
    report_page,
    scale,
    speed,
    spot2vector_checks,
    svg_checks,
    svg_speed,
    typed_pairs,
)

TABLES = {
    "domains": domain_checks.main,
    "joint": joint_domains.main,
    "guided": guided_domains.main,
    "pools": pool_checks.main,
    "genes": svg_checks.main,
    "calibration": calibration.main,
    "pairs": pair_checks.main,
    "clusters": cell_clusters.main,
    "cluster-speed": cell_clusters.report_speed,
    "labels": cell_labels.main,
    "label-speed": cell_labels.report_speed,
    "fractions": cell_type_fractions.main,
    "fraction-speed": cell_type_fractions.report_speed,
    "colocalization": colocalization.main,
    "colocalization-speed": colocalization.report_speed,
    "typed-pairs": typed_pairs.main,
    "typed-pair-speed": typed_pairs.report_speed,
    "gradients": gradients.main,
    "gradient-speed": gradients.report_speed,
    "conditions": conditions.main,
    "condition-speed": conditions.report_speed,
    "speed": speed.main,
    "gene-speed": svg_speed.main,
    "functions": functions.main,
    "models": graph_models.report_accuracy,
    "spot2vector": spot2vector_checks.main,
    "training": graph_models.report_speed,
    "gp": gp_checks.report_accuracy,
    "gp-speed": gp_checks.report_speed,
    "niches": niche_checks.report_accuracy,
    "niche-speed": niche_checks.report_speed,
    "published": published_recipes.main,
    "gpu": gpu.main,
    "scale": scale.main,
    "report": report_page.main,
    "r": r_interface.main,
}
# Subsets of the tables above, which run only when they are named.
PARTIAL_TABLES = {"domain-accuracy": partial(domain_checks.report_accuracy, include_peer=False)}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("tables", nargs="*", choices=TABLES | PARTIAL_TABLES, help="default: all")
for name in parser.parse_args().tables or TABLES:
    (TABLES | PARTIAL_TABLES)[name]()

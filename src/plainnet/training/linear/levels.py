"""What a level that a linear model has not seen counts as."""

import numpy as np

from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.encoders.plan import Plan


def with_average_levels(plan: Plan, feature_means: np.ndarray) -> Plan:
    """The plan in which an unseen level counts as the average training row's."""
    start = plan.inputs.numbers + plan.inputs.pixels  # the categories lead the sparse features
    for encoder in plan.of_type(OneHotEncoder):
        plan = plan.with_encoder(encoder, encoder.with_averages(feature_means[start : start + encoder.width]))
    return plan

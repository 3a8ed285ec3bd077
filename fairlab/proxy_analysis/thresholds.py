"""The association threshold of each attribute."""

from fairlab.proxy_analysis.inputs import ProxyInputs

DEFAULT_EPSILON = 0.05


def scale_epsilon(epsilon: float, group_share: float) -> float:
    """Return the association that equals `epsilon` for equal groups, in standardised difference."""
    balance = 4 * group_share * (1 - group_share)
    return balance * epsilon / (1 - epsilon + balance * epsilon)


def list_thresholds(inputs: ProxyInputs) -> list[list[float]]:
    """Return each attribute's values of ε: those stated, or the default for the group's share."""
    if inputs.spec.epsilon:
        return [sorted(set(inputs.spec.epsilon)) for _ in inputs.attributes]
    return [[epsilon] for epsilon in list_epsilons(inputs, DEFAULT_EPSILON)]


def list_epsilons(inputs: ProxyInputs, base_epsilon: float) -> list[float]:
    """Return `base_epsilon` by attribute, scaled to each group's share unless the spec states ε."""
    return [
        base_epsilon
        if inputs.spec.epsilon or attribute.group is None
        else scale_epsilon(base_epsilon, share)
        for attribute, share in zip(inputs.attributes, inputs.attribute_means.tolist(), strict=True)
    ]

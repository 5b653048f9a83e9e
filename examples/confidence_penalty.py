"""The confidence penalty (Pereyra et al. 2017): the NLL minus beta times the entropy."""

from torch.nn.functional import nll_loss


def confidence_penalty(step, beta=0.1):
    log_probs = step.logits().log_softmax(-1)
    entropy = -(log_probs.exp() * log_probs).sum(-1)
    step.log("entropy", entropy)
    return nll_loss(log_probs, step.target, reduction="sum") - beta * entropy.sum()

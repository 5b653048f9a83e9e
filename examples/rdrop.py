"""R-Drop (Liang et al. 2021): two passes with different dropout should agree."""


def rdrop(step, weight=5.0):
    a, b = step.logits(), step.logits()
    p, q = a.log_softmax(-1), b.log_softmax(-1)
    kl = ((p.exp() - q.exp()) * (p - q)).sum(-1) / 2  # Half the symmetric KL of each token.
    step.log("kl", kl)
    return step.smoothed(a) + step.smoothed(b) + weight * kl.sum()

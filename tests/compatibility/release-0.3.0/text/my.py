def prior(vocab):
    return vocab.target_counts + 1


def loss(step):
    return step.smoothed(step.logits())

"""Translation models that match fairseq's weight for weight."""

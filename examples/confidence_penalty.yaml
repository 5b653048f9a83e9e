description: The confidence penalty and the unigram prior against label smoothing.
data: multi30k-deen
seeds: 4
arms:
  base: {}
  unigram: {smoothing: unigram}
  penalty:
    smoothing: none
    loss: confidence_penalty.py:confidence_penalty
    options: {beta: 0.1}

description: R-Drop against label smoothing alone.
data: multi30k-deen
seeds: 4
arms:
  base: {}
  rdrop: {loss: rdrop.py:rdrop}

description: Masked label smoothing and its ensemble, judged by sentence embeddings.
data: multi30k-deen
seeds: 4
margin: 0.002
arms:
  base: {}
  mls: {smoothing: mls}
  ensemble: {smoothing: mls, ensemble: true}
report: {metric: "similarity.py:similarity"}

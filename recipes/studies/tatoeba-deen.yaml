description: Decoding and Diversity on Tatoeba DE-EN, whose sentences have pronouns.
data: tatoeba-deen
preset: tiny
variants: [VS, LS+VS, MLS]
alpha: 0.1
seeds: 3
settings: {epochs: 3, snapshots: 12, snapshot_epochs: 2}
diagnose:
  temperatures: [0, 0.5, 0.75, 1]
  beams: [5]
  unsmooth: [1, 10]
  epsilon: [0.002, 0.02]
  mbr: [16]
  bert: google/bert_uncased_L-2_H-128_A-2 # BERT-Tiny, which a CPU can fine-tune for every point.
report: {tables: 3, claims: true}

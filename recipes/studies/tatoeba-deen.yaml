description: Decoding and Diversity on Tatoeba DE-EN, whose sentences have pronouns.
data: tatoeba-deen
preset: tiny
variants: [VS, LS+VS, MLS]
alpha: 0.1
seeds: 3
settings:
  epochs: 3
  average: 1 # The first two epochs are far worse than the last.
  snapshots: 12
  snapshot_epochs: 2
  # fairseq's usual limit, which every training sentence is within. These have 9 subwords on
  # average, so under a limit of 200 a few outputs that loop would decide BLEU, and so the match.
  max_len_a: 1.2
  max_len_b: 10
diagnose:
  temperatures: [0, 0.5, 0.75, 0.85, 0.9, 1]
  beams: [5]
  unsmooth: [1, 10]
  epsilon: [0, 0.002, 0.02] # 0 gives MBR over plain samples.
  mbr: [16]
  bert: google/bert_uncased_L-2_H-128_A-2 # BERT-Tiny, which a CPU can fine-tune for every point.
report: {tables: 3, claims: true}

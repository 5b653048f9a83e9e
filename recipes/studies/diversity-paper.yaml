description: Decoding and Diversity. Its three tasks with and without smoothing, each diagnosed.
# Their recipes choose the presets fconv-ende and fconv-enfr.
data: [wmt17-ende, wmt17-deen, wmt14-fren]
variants: [VS, LS+VS]
alpha: 0.1
# The paper matches BLEU after a third of an epoch.
settings: {snapshots: 12, snapshot_epochs: 2}
diagnose: true
report: {claims: true}

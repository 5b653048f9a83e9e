description: Masked Label Smoothing, Table 4. MLS against LS+VS at three values of alpha.
data: [wmt16-enro, wmt16-roen]
variants: [LS+VS, MLS]
alpha: [0.1, 0.3, 0.5]
report: {tables: 4}

description: Masked Label Smoothing, Table 2. The token classes of each vocabulary; no training.
data: [wmt14-deen, wmt16-roen, iwslt15-vien]
variants: []
report: {tables: 2}

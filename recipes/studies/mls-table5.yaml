description: Masked Label Smoothing, Table 5. Five weightings of WLS, on the validation sets.
data: [wmt16-roen, wmt16-enro, wmt14-deen]
variants: [LS+VS, WLS]
alpha: 0.1
betas: ["1:1:1", "1:1:0", "1:0:1", "0:1:1", "2:1:1"]
report: {tables: 5}

description: Masked Label Smoothing, Table 6. Calibration, as inference ECE.
# The paper does not say which DE-EN this is. We take it to be IWSLT14.
data: [iwslt14-deen, iwslt15-vien, dero-en, dero-en-balanced]
variants: [LS+VS, MLS]
alpha: 0.1
report: {tables: 6}

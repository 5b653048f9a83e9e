extends: dero-en
description: As dero-en, with Romanian cut to German's size
unconfirmed: The paper does not say how it chose the Romanian pairs; here they are a seeded draw.
balance: true
seed: 1
expected: {train: 320478}

# One BPE for English and one for the two source languages, learned on the joined text.
description: IWSLT14 and WMT16, German and Romanian to English
source: See iwslt14-deen and wmt16-roen.
terms: Those of iwslt14-deen and wmt16-roen.
combine: [iwslt14-deen, wmt16-roen]
src: dero
tgt: en
preset: base
lowercase: true
expected: {valid: 9282, test: 8749}
merges: 16000
min_count: 10

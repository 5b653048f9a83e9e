extends: common/multi30k.yaml
description: Multi30k captions, English to German; 29K pairs
src: en
tgt: de

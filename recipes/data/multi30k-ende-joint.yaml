extends: common/multi30k.yaml
description: Multi30k captions, English to German, with joint BPE; 29K pairs
src: en
tgt: de
joint_bpe: true
merges: 10000

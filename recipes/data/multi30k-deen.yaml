extends: common/multi30k.yaml
description: Multi30k captions, German to English; 29K pairs
src: de
tgt: en

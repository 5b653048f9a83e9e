extends: common/multi30k.yaml
description: Multi30k captions, French to English; 29K pairs
src: fr
tgt: en

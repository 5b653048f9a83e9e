# What `mlsctl import` needs to know of fairseq's checkpoints.

# Beside tensors and plain containers, a checkpoint may name only these. None is imported or
# called: each is read as an inert record of its fields.
records:
  - argparse.Namespace
  - builtins.bool
  - builtins.dict
  - builtins.float
  - builtins.int
  - builtins.list
  - builtins.object
  - builtins.str
  - fairseq.logging.meters.AverageMeter
  - fairseq.logging.meters.StopwatchMeter
  - fairseq.logging.meters.TimeMeter
  - fairseq.meters.AverageMeter
  - fairseq.meters.StopwatchMeter
  - fairseq.meters.TimeMeter
  - numpy._core.multiarray._reconstruct
  - numpy._core.multiarray.scalar
  - numpy.core.multiarray._reconstruct
  - numpy.core.multiarray.scalar
  - numpy.dtype
  - numpy.ndarray
  - omegaconf.base.ContainerMetadata
  - omegaconf.base.Metadata
  - omegaconf.dictconfig.DictConfig
  - omegaconf.listconfig.ListConfig
  - omegaconf.nodes.AnyNode
  - omegaconf.nodes.BooleanNode
  - omegaconf.nodes.FloatNode
  - omegaconf.nodes.IntegerNode
  - omegaconf.nodes.StringNode
  - typing.Any

# Options that change what a model computes, and that our models lack. They must be off.
unsupported:
  - adaptive_input
  - adaptive_softmax_cutoff
  - base_layers
  - cross_self_attention
  - decoder_layers_to_keep
  - decoder_learned_pos
  - decoder_xformers_att_config
  - encoder_layers_to_keep
  - encoder_learned_pos
  - encoder_xformers_att_config
  - full_context_alignment
  - layernorm_embedding
  - merge_src_tgt_embed
  - no_cross_attention
  - no_scale_embedding
  - no_token_positional_embeddings
  - scale_attn
  - scale_fc
  - scale_heads
  - scale_resids

# Tensors that older versions named otherwise, as patterns.
renamed:
  '^decoder\.embed_out$': decoder.output_projection.weight
  '^(encoder\.layers\.\d+)\.layer_norms\.0': '\1.self_attn_layer_norm'
  '^(encoder\.layers\.\d+)\.layer_norms\.1': '\1.final_layer_norm'
  '^(decoder\.layers\.\d+)\.layer_norms\.0': '\1.self_attn_layer_norm'
  '^(decoder\.layers\.\d+)\.layer_norms\.1': '\1.encoder_attn_layer_norm'
  '^(decoder\.layers\.\d+)\.layer_norms\.2': '\1.final_layer_norm'

# Tensors that are not weights: markers, sinusoid tables, and copies for 0.12.2's fast path.
not_weights:
  - '\.version$'
  - '\.embed_positions\.(_float_tensor|weights)$'
  - '\._linearized_weight$'
  - '^encoder\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)$'

# The smoothing of each criterion. The last two are those of the MLS paper's authors.
criteria:
  cross_entropy: none
  label_smoothed_cross_entropy: ls
  masked_label_smoothed_cross_entropy: mls
  weighted_label_smoothed_cross_entropy: wls

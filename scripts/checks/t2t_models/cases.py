"""The problem and hparams with which each model in Tensor2Tensor's registry is tried."""

_THIN = "hidden_size=32,num_hidden_layers=1"
_TEXT = f"{_THIN},batch_size=64"
_ATTENTION = f"{_TEXT},filter_size=32"
_PIXELS = "hidden_size=32,filter_size=32,batch_size=1,num_decoder_layers=1,num_encoder_layers=1"
_FRAMES = "batch_size=1,video_num_input_frames=2,video_num_target_frames=1"

# For each problem: the models, their hparams set, and the overrides that make them small.
_TABLE = {
    "toy_translate": [
        ("transformer transformer_scorer", "transformer_tiny", _ATTENTION),
        (
            "evolved_transformer",
            "evolved_transformer_tiny",
            f"{_ATTENTION},learning_rate_warmup_steps=0",
        ),
        ("universal_transformer", "universal_transformer_tiny", _ATTENTION),
        ("transformer_block_parallel", "transformer_tiny_bs2", _ATTENTION),
        ("transformer_revnet", "transformer_revnet_base", _ATTENTION),
        ("transformer_ae", "transformer_ae_small", _ATTENTION),
        ("transformer_nat", "transformer_nat_small", _ATTENTION),
        ("transformer_moe", "transformer_moe_8k", _ATTENTION),
        ("transformer_symshard", "transformer_symshard_sh4", _TEXT),
        ("similarity_transformer", "transformer_tiny", _ATTENTION),
        ("nas_seq2_seq", "nas_seq2seq_base", "batch_size=64"),
        ("lstm_seq2seq lstm_seq2seq_bidirectional_encoder", "lstm_seq2seq", _TEXT),
        (
            "lstm_seq2seq_attention lstm_seq2seq_attention_bidirectional_encoder",
            "lstm_luong_attention",
            _TEXT,
        ),
        ("byte_net", "bytenet_base", f"{_TEXT},num_block_repeat=1"),
        ("slice_net", "slicenet_1tiny", _TEXT),
        ("neural_gpu diagonal_neural_gpu", "neural_gpu", "hidden_size=48,batch_size=64"),
        ("neural_stack_model neural_queue_model", "neural_stack", "batch_size=64"),
        ("neural_deque_model", "neural_deque", "batch_size=64"),
        ("shuffle_network residual_shuffle_exchange", "shuffle_network_baseline", _TEXT),
        ("autoencoder_dual_discrete", "autoencoder_ordered_text_small", "batch_size=64"),
        ("aligned", "aligned_base", _TEXT),
        ("cycle_gan", "cycle_gan_small", f"{_TEXT},vocab_size=258"),
        ("gene_expression_conv", "gene_expression_conv_base", "batch_size=64"),
        ("mtf_transformer", "mtf_transformer_single", "batch_size=2,max_length=16"),
        ("mtf_bitransformer", "mtf_bitransformer_tiny", "batch_size=2,max_length=16"),
    ],
    "toy_lm": [
        ("attention_lm", "attention_lm_small", _ATTENTION),
        ("attention_lm_moe", "attention_lm_moe_tiny", f"{_TEXT},max_length=64"),
        ("super_lm", "super_lm_base", f"{_ATTENTION},num_model_shards=2"),
        ("transformer_memory", "transformer_cifar10_memory_v0", "hidden_size=32,filter_size=32"),
        ("mtf_unitransformer", "mtf_unitransformer_tiny", "batch_size=2,max_length=16"),
    ],
    "toy_classify": [
        ("transformer_encoder", "transformer_tiny", _ATTENTION),
        ("universal_transformer_encoder", "universal_transformer_tiny", _ATTENTION),
        ("lstm_encoder", "lstm_seq2seq", _TEXT),
        ("text_cnn", "text_cnn_base", _TEXT),
    ],
    "toy_regress": [("transformer_regressor", "transformer_tiny", _ATTENTION)],
    "toy_assistant": [
        ("neural_assistant", "neural_assistant_tiny", "train_triple_num=4,max_triple_length=3"),
    ],
    "image_toy": [
        ("basic_fc_relu", "basic_fc_small", "batch_size=2"),
        ("resnet", "resnet_cifar_15", "batch_size=2,use_nchw=False"),
        ("revnet", "revnet_38_cifar", "batch_size=2"),
        ("shake_shake", "shakeshake_small", "batch_size=2,num_hidden_layers=8"),
        ("xception", "xception_tiny", "batch_size=2"),
        ("mtf_res_net", "mtf_resnet_single", "batch_size=2"),
        (
            "distillation",
            "distill_resnet_32_to_15_cifar20x5",
            "batch_size=2,distill_phase=train,teacher_model=basic_fc_relu,teacher_hparams=basic_fc_small",
        ),
        ("transformer_sketch", "transformer_sketch", f"{_THIN},batch_size=2"),
    ],
    "image_toy_rev": [
        ("imagetransformer", "imagetransformerpp_tiny", _PIXELS),
        ("imagetransformer_moe", "imagetransformer_moe_tiny", "batch_size=1"),
        ("imagetransformer2d", "imagetransformer2d_tiny", _PIXELS),
        ("mtf_image_transformer", "mtf_image_transformer_single", "batch_size=1"),
        ("glow", "glow_hparams", "batch_size=2,init_batch_size=2,depth=1,n_levels=2"),
        ("sliced_gan", "sliced_gan", "batch_size=2"),
        *(
            (
                f"autoencoder_{kind}",
                f"autoencoder_{hparams_set}",
                "batch_size=2,num_hidden_layers=2",
            )
            for kind, hparams_set in [
                ("basic", "basic"),
                ("autoregressive", "autoregressive"),
                ("residual", "residual"),
                ("residual_vae", "residual"),
                ("basic_discrete", "basic_discrete"),
                ("residual_discrete", "residual_discrete"),
                ("ordered_discrete", "ordered_discrete"),
                ("stacked", "stacked"),
            ]
        ),
    ],
    "img2img_toy": [
        ("img2img_transformer", "img2img_transformer2d_tiny", _PIXELS),
        ("img2img_transformer_block_parallel", "img2img_transformer2d_tiny", _PIXELS),
    ],
    "toy_vqa": [
        ("vqa_attention_baseline", "vqa_attention_feature_base", "batch_size=2"),
        (
            "vqa_simple_image_self_attention",
            "vqa_attention_feature_nonormalization",
            "batch_size=2",
        ),
        (
            "vqa_self_attention vqa_combined_self_attention vqa_iterative_combined_self_attention",
            "vqa_self_attention_feature",
            f"{_THIN},batch_size=2",
        ),
        ("vqa_recurrent_self_attention", "vqa_recurrent_self_attention_base", "batch_size=2"),
    ],
    "video_toy": [
        ("next_frame_basic_deterministic", "next_frame_tiny", _FRAMES),
        ("next_frame_basic_recurrent", "next_frame_basic_recurrent", _FRAMES),
        ("next_frame_basic_stochastic", "next_frame_basic_stochastic", _FRAMES),
        ("next_frame_basic_stochastic_discrete", "next_frame_basic_stochastic_discrete", _FRAMES),
        ("next_frame_emily", "next_frame_emily", _FRAMES),
        ("next_frame_epva", "next_frame_epva", _FRAMES),
        ("next_frame_glow", "next_frame_glow_hparams", f"{_FRAMES},depth=1,init_batch_size=1"),
        ("next_frame_savp next_frame_savp_rl", "next_frame_savp", _FRAMES),
        (
            "next_frame_sv2p next_frame_sv2p_legacy next_frame_sv2p_two_frames",
            "next_frame_sv2p_tiny",
            _FRAMES,
        ),
        ("next_frame_sv2p_discrete", "next_frame_sv2p_discrete", _FRAMES),
        ("next_frame_sv2p_atari", "next_frame_sv2p_atari", _FRAMES),
        # The first is an abstract class. The others are policies, which act in a gym environment.
        ("next_frame_base", "next_frame_tiny", _FRAMES),
        (
            "feed_forward_categorical_policy feed_forward_cnn_small_categorical_policy"
            " feed_forward_cnn_small_categorical_policy_new dense_bitwise_categorical_policy"
            " random_policy",
            "ppo_original_tiny",
            "batch_size=1",
        ),
    ],
}

CASES = {
    model: {"problem": problem, "hparams_set": hparams_set, "hparams": hparams}
    for problem, rows in _TABLE.items()
    for models, hparams_set, hparams in rows
    for model in models.split()
}

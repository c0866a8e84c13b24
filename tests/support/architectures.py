"""Random weights in the shape of each real architecture, two layers deep."""

import numpy as np

WIDTH, HEADS, HEAD = 32, 2, 16
SLIDING_WINDOW = 32
ORIGINAL_CONTEXT = 512
"""Beyond this, Phi takes its long RoPE factors."""

_SQUARE, _NORM = (WIDTH, WIDTH), (WIDTH,)
_ATTENTION = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), _SQUARE)
_FEED_FORWARD = dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), _SQUARE)
_HEAD_NORMS = dict.fromkeys(("attn_q_norm", "attn_k_norm"), (HEAD,))
_BLOCK = _FEED_FORWARD | {"attn_norm": _NORM, "ffn_norm": _NORM}
_LLAMA = _BLOCK | _ATTENTION
_GEMMA = _LLAMA | {"post_attention_norm": _NORM, "post_ffw_norm": _NORM}
_QWEN35 = _FEED_FORWARD | {"attn_norm": _NORM, "post_attention_norm": _NORM}
_SLIDING = {"attention.sliding_window": SLIDING_WINDOW}
_EXPERTS = 2
_GPT_OSS = {
    **_ATTENTION,
    **dict.fromkeys(("attn_norm", "post_attention_norm", "attn_output.bias"), _NORM),
    "attn_sinks": (HEADS,),
    "ffn_gate_inp": (_EXPERTS, WIDTH),
    "ffn_gate_inp.bias": (_EXPERTS,),
    **{f"{name}_exps": (_EXPERTS, *_SQUARE) for name in _FEED_FORWARD},
    **{f"{name}_exps.bias": (_EXPERTS, WIDTH) for name in _FEED_FORWARD},
}
_CONVOLUTION = {
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": _SQUARE,
}
_DELTA_NET = {
    "attn_qkv": (3 * WIDTH, WIDTH),
    "attn_gate": _SQUARE,
    "ssm_conv1d": (3 * WIDTH, 4),
    "ssm_dt.bias": (HEADS,),
    "ssm_a": (HEADS,),
    "ssm_beta": (HEADS, WIDTH),
    "ssm_alpha": (HEADS, WIDTH),
    "ssm_norm": (HEAD,),
    "ssm_out": _SQUARE,
}
_MAMBA2 = {
    "ssm_in": (4 * WIDTH + 2 * HEAD + HEADS, WIDTH),
    "ssm_conv1d": (2 * WIDTH + 2 * HEAD, 4),
    "ssm_conv1d.bias": (2 * WIDTH + 2 * HEAD,),
    "ssm_dt.bias": (HEADS,),
    "ssm_a": (HEADS, 1),
    "ssm_d": (HEADS, 1),
    "ssm_norm": (1, 2 * WIDTH),
    "ssm_out": (WIDTH, 2 * WIDTH),
}
_STATE_SPACE = {"ssm.conv_kernel": 4, "ssm.state_size": HEAD, "ssm.time_step_rank": HEADS}
_FIRST_IS_RECURRENT = {"attention.head_count_kv": [0, HEADS]}
_OUTPUT_NORM = {"output_norm": _NORM}

ARCHITECTURES = {  # settings, each layer's tensors, the other tensors
    "llama": ({}, [_LLAMA] * 2, _OUTPUT_NORM),
    "qwen3": ({}, [_LLAMA | _HEAD_NORMS] * 2, _OUTPUT_NORM),
    "gemma2": (_SLIDING, [_GEMMA] * 2, _OUTPUT_NORM),
    "gemma3": (
        _SLIDING | {"attention.sliding_window_pattern": 2},
        [_GEMMA | _HEAD_NORMS] * 2,
        _OUTPUT_NORM,
    ),
    "gemma4": (
        {
            **_SLIDING,
            "attention.sliding_window_pattern": [True, False],
            "attention.key_length_swa": HEAD,
            "attention.value_length_swa": HEAD,
            "embedding_length_per_layer_input": 0,
        },
        [_GEMMA | _HEAD_NORMS] * 2,
        _OUTPUT_NORM | {"rope_freqs": (HEAD // 2,)},
    ),
    "gpt-oss": (
        _SLIDING
        | {"expert_count": _EXPERTS, "expert_used_count": 2, "expert_feed_forward_length": WIDTH},
        [_GPT_OSS] * 2,
        _OUTPUT_NORM,
    ),
    "phi3": (
        {"rope.scaling.original_context_length": ORIGINAL_CONTEXT},
        [{k: v for k, v in _LLAMA.items() if k != "ffn_gate"} | {"ffn_up": (2 * WIDTH, WIDTH)}] * 2,
        _OUTPUT_NORM | dict.fromkeys(("rope_factors_long", "rope_factors_short"), (HEAD // 2,)),
    ),
    "lfm2": (
        _FIRST_IS_RECURRENT | {"shortconv.l_cache": 3},
        [_BLOCK | _CONVOLUTION, _LLAMA | _HEAD_NORMS],
        {"token_embd_norm": _NORM},
    ),
    "qwen35": (
        {
            **_STATE_SPACE,
            "ssm.inner_size": WIDTH,
            "ssm.group_count": HEADS,
            "full_attention_interval": 2,
            "rope.dimension_sections": [3, 3, 2, 0],
        },
        [_QWEN35 | _DELTA_NET, _QWEN35 | _ATTENTION | _HEAD_NORMS | {"attn_q": (2 * WIDTH, WIDTH)}],
        _OUTPUT_NORM,
    ),
    "granitehybrid": (
        _STATE_SPACE | _FIRST_IS_RECURRENT | {"ssm.inner_size": 2 * WIDTH, "ssm.group_count": 1},
        [_BLOCK | _MAMBA2, _LLAMA],
        _OUTPUT_NORM,
    ),
}


def add_weights(writer, token_count, context_length):
    settings, layers, others = ARCHITECTURES[writer.arch]
    usual = {
        "context_length": context_length,
        "embedding_length": WIDTH,
        "block_count": len(layers),
        "feed_forward_length": WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
    }
    for key, value in (usual | settings).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{writer.arch}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)

    shapes = others | {"token_embd": (token_count, WIDTH)}
    if writer.arch != "gemma2":  # which only ever ties them
        shapes["output"] = (token_count, WIDTH)
    for number, layer in enumerate(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(7)
    for name, shape in shapes.items():
        has_suffix = name.endswith((".bias", "ssm_a", "ssm_d"))
        writer.add_tensor(name if has_suffix else f"{name}.weight", _values(name, shape, random))


def _values(name, shape, random):
    if name.endswith(("norm", "rope_freqs", "rope_factors_short")):
        return np.ones(shape, np.float32)
    if name == "rope_factors_long":
        return np.full(shape, 4, np.float32)
    if name.endswith("ssm_a"):  # a slow decay, so that the state remembers far back
        return np.full(shape, -0.02, np.float32)
    is_large = name in ("token_embd", "output")
    return random.normal(0, 0.2, shape).astype(np.float16 if is_large else np.float32)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

"""Image encoders as `mmproj` files: a random one like Gemma 3's, and SmolVLM's real one."""

import json
import shutil
import struct
import subprocess

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download

from support.command import PROGRAM
from support.downloads import FOLDER

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TEXT_WIDTH, PATCH, SCALE = 576, 16, 4
_NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, 12)


def write_projector(path, tensors, kind, side, heads):
    width, layers = len(tensors["v.post_ln.bias"]), sum("ln1.bias" in name for name in tensors)
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(kind)
    for key, value in {
        "projection_dim": TEXT_WIDTH,
        "image_size": side,
        "preproc_image_size": side,
        "patch_size": PATCH,
        "embedding_length": width,
        "feed_forward_length": 4 * width,
        "block_count": layers,
        "head_count": heads,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "attention_layernorm_eps": 1e-6,
        "projector_scale_factor": SCALE,
        "use_gelu": True,
    }.items():
        getattr(writer, f"add_vision_{key}")(value)
    for name, values in tensors.items():
        is_exact = values.ndim == 1 or "embd" in name
        writer.add_tensor(name, values.astype(np.float32 if is_exact else np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_random_projector(path, width=32, side=128):
    shapes = {
        "patch_embd": (width, 3, PATCH, PATCH),
        "post_ln": (width,),
        **{f"blk.0.{name}": (width,) for name in ("ln1", "ln2")},
        **{f"blk.0.attn_{name}": (width, width) for name in ("q", "k", "v", "out")},
        "blk.0.ffn_up": (4 * width, width),
        "blk.0.ffn_down": (width, 4 * width),
    }
    whole = {f"v.{name}.weight": shape for name, shape in shapes.items()}
    whole |= {f"v.{name}.bias": shape[:1] for name, shape in shapes.items()}
    whole["v.position_embd.weight"] = (side // PATCH) ** 2, width
    whole |= {"mm.input_projection.weight": (width, TEXT_WIDTH), "mm.soft_emb_norm.weight": width}
    normal = np.random.default_rng(0).normal
    tensors = {name: normal(0, 0.2, shape) for name, shape in whole.items()}
    write_projector(path, tensors, "gemma3", side, heads=2)


def real_vision_model():
    """SmolVLM-256M, whose language half is a Llama that `oam` converts."""
    folder, text = FOLDER / "smolvlm", FOLDER / "smolvlm-text"
    if not (model := folder / "model.gguf").exists():
        files = ["config.json", "tokenizer*.json", "model.safetensors"]
        snapshot_download(SMOLVLM, local_dir=folder, allow_patterns=files)
        shutil.copytree(folder, text, dirs_exist_ok=True)
        config = json.loads((folder / "config.json").read_text())["text_config"]
        (text / "config.json").write_text(json.dumps(config))
        with (text / "model.safetensors").open("r+b") as file:
            header = json.loads(file.read(size := struct.unpack("<Q", file.read(8))[0]))
            own = {k.replace("text_model.", ""): v for k, v in header.items() if "text_model" in k}
            file.seek(8)
            file.write(
                json.dumps(own | {"lm_head.weight": header["lm_head.weight"]}).encode().ljust(size)
            )
        tensors = {
            _NAMES.get_name(name, (".weight", ".bias")): gguf.dequantize(
                np.asarray(tensor.mmap_bytes()), gguf.GGMLQuantizationType.BF16
            ).reshape(tensor.shape)
            for name, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items()
            if "vision_model" in name or "connector" in name
        }
        write_projector(folder / "mmproj-f16.gguf", tensors, "idefics3", 512, heads=12)
        pulled = subprocess.check_output([PROGRAM, "models", "pull", text], text=True)
        shutil.move(pulled.strip(), model)
        shutil.rmtree(text)
    return model

"""Runs language models with llama.cpp on Vulkan, and checks them against its CPU path."""

import hashlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

from harness import (
    ON_MODEL,
    assert_close,
    options,
    require_device,
    run,
    run_program,
    variant,
)
from packages import LLAMA

PROGRAMS = LLAMA.folder / "bin"
QUANTISATIONS = ("Q4_K", "Q6_K", "Q8_0", "Q4_0", "F16")
PROMPT_TOKENS, GENERATED_TOKENS = 64, 8
# llama.cpp passes over a device of type CPU unless it is named.
VULKAN = {"GGML_VK_VISIBLE_DEVICES": "0"}


class Shape(NamedTuple):
    name: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int


TINY = Shape("tiny", 1, 256, 256, 4, 2, 64, 272)
# A seventh of Qwen3 0.6B: 4 of its 28 layers, and as large a share of its vocabulary.
REAL = Shape("qwen3", 4, 1024, 3072, 16, 8, 128, 21760)


def tensor_shapes(shape):
    width, wide = shape.width, shape.feed_forward
    queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size
    layer = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_q_norm": (shape.head_size,),
        "attn_k_norm": (shape.head_size,),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
        "ffn_gate": (wide, width),
        "ffn_up": (wide, width),
        "ffn_down": (width, wide),
    }
    yield "token_embd", (shape.vocabulary, width)
    for index in range(shape.layers):
        yield from ((f"blk.{index}.{name}", size) for name, size in layer.items())
    yield "output_norm", (width,)
    yield "output", (shape.vocabulary, width)


def add_vocabulary(writer, size):
    """Each byte of a prompt becomes a token."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN}
    kinds |= dict.fromkeys(("<s>", "</s>"), gguf.TokenType.CONTROL)
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= {f"word{i}": gguf.TokenType.NORMAL for i in range(len(kinds), size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * size)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)


def write_model(path, shape):
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_context_length(512)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    add_vocabulary(writer, shape.vocabulary)
    rng = np.random.default_rng(1)
    for name, size in tensor_shapes(shape):
        noise = rng.standard_normal(size, np.float32)
        is_matrix = len(size) == 2
        weights = (noise / size[1] ** 0.5).astype("f2") if is_matrix else 1 + noise / 10
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model(shape, quantisation):
    """The model's file, which is kept until this script changes."""
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    path = LLAMA.folder / f"models/{shape.name}-{quantisation}.gguf"
    record = path.with_suffix(".version")
    if record.exists() and record.read_text() == version:
        return path
    path.parent.mkdir(exist_ok=True)
    record.unlink(missing_ok=True)
    if quantisation == "F16":
        write_model(path, shape)
    else:
        source = model(shape, "F16")
        run_program(PROGRAMS / "llama-quantize", "--pure", source, path, quantisation)
    record.write_text(version)
    return path


def placement(*, vulkan):
    return ("--device", "Vulkan0", "-ngl", 99) if vulkan else ("--device", "none")


def logits(path, prompt, *switches, vulkan):
    with tempfile.TemporaryDirectory() as folder:
        log = run_program(
            PROGRAMS / "llama-debug",
            *("-m", path, "-p", prompt, "-lv", 4, "--no-warmup", "--fit", "off"),
            *("--save-logits", "--logits-output-dir", folder),
            *placement(vulkan=vulkan),
            *switches,
            **(VULKAN if vulkan else {}),
        )
        if vulkan:
            require_device(re.findall(r"using device Vulkan0 (.*)", log))
            # The CPU looks up the tokens. Any other work of its own would split the graph again.
            splits = re.findall(r"graph splits = (.*)", log)
            assert set(splits) == {"2"}, f"the graph has {splits} splits"
        return np.fromfile(Path(folder) / f"llamacpp-{path.stem}.bin", np.float32)


def compare_with_cpu(rng, path, tokens, *switches):
    prompt = "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), tokens))
    expected = logits(path, prompt, vulkan=False)
    actual = logits(path, prompt, *switches, vulkan=True)
    # The shaders add up in float16, and the CPU path rounds quantised layers' inputs to 8 bits.
    assert_close(actual, expected, 0.02 if "F16" in path.name else 0.05)


def prompt(rng, quantisation, attention):
    tokens = 9 if ON_MODEL else 75
    flash = "on" if attention == "flash" else "off"
    compare_with_cpu(rng, model(TINY, quantisation), tokens, "-fa", flash)


def generation(rng, quantisation, attention):
    flash = "on" if attention == "flash" else "off"
    compare_with_cpu(rng, model(TINY, quantisation), 3, "-fa", flash, "-ub", 1)


def real_shapes(rng, quantisation):
    # The last token is left for a batch of its own, as in generation.
    path = model(REAL, quantisation)
    compare_with_cpu(rng, path, 129, "-ub", 128)


def time_job(quantisation):
    path, vulkan = model(REAL, quantisation), not options().native
    # lavapipe takes many seconds over each.
    rounds = 2 if options().device == "llvmpipe" else 5
    start = time.perf_counter()
    log = run_program(
        PROGRAMS / "llama-bench",
        *("-m", path, "-p", PROMPT_TOKENS, "-n", GENERATED_TOKENS),
        *("-r", rounds, "--no-warmup", "-o", "jsonl"),
        *placement(vulkan=vulkan),
        **(VULKAN if vulkan else {}),
    )
    elapsed = time.perf_counter() - start
    reports = [json.loads(line) for line in re.findall(r"^\{.*", log, re.MULTILINE)]
    if vulkan:
        require_device([report["gpu_info"] for report in reports])
    reading, writing = ([ns / 1e9 for ns in report["samples_ns"]] for report in reports)
    reading[0] += elapsed - sum(reading + writing)
    return {"prompt": reading, "generation": writing}


def main():
    cases = list(zip(QUANTISATIONS, ("flash", "plain", "flash", "plain", "flash")))
    checks = [variant(check, *case) for case in cases for check in (prompt, generation)]
    slow = [variant(real_shapes, quantisation) for quantisation in QUANTISATIONS]
    return run("llama", checks, slow_checks=slow, time_job=time_job)


if __name__ == "__main__":
    sys.exit(main())

"""What the gpt_* generators share: text, tokenizers, seeded weights, rank processes and the case folder.

Not run on its own. The pins are in gpt_megatron.py, gpt_bridge.py, gpt_nemo1.py and gpt_nemo2.py.
"""

import io
import json
import multiprocessing
import os
import runpy
import shutil
import socket
import sys
import tempfile
import traceback
import zlib
from importlib.metadata import version
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import save_file

TEXT = """The night bus climbs out of the valley at ten and reaches the coast a little after four.
Its driver keeps a flask of tea under the seat and knows every bend in the road by the sound of the tyres.
Passengers rarely talk. A student reads, a nurse sleeps, and an old man counts the lighted windows.
Why does the timetable allow 17 minutes at the summit? Nobody remembers, but the café there stays open for it.
In winter the snow plough goes first, and the bus follows its orange lamp for 23 slow kilometres.
The depot's ledger lists 640 tickets, 58 parcels and 9 bicycles for March; April was quieter.
"We're never late," the driver says, "because the sea isn't going anywhere."
At dawn the fishing boats come in, the market wakes, and the bakery sells warm rolls through a side door.
Zoë's workshop (behind the harbour office) repairs clocks, compasses and the occasional accordion.
She writes each job on a brown label: name, fault, price, and the day it should be ready!
A good map shows what matters and leaves out the rest. A good index does the same for a book.
When the tide turns, the river runs backwards for an hour, and the herons move further upstream.
Children learn the names of the islands before they learn to swim, and they forget neither.
By noon the bus is washed, fuelled and waiting, with its doors open, for the journey home.
"""
SAMPLES = [
    "The night bus reaches the coast at four.",
    "Is Zoë's café OPEN in March? We're 640% sure!",
    " a leading space,  two spaces and a trailing one ",
    "lines\n\nand\ttabs",
    "日本 € ﬁ 1234567",
    "",
]
LENGTHS = (64, 49)
LLAMA3_SPLIT = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def write_tokenizer(kind, size):
    """Writes tokenizer.model (`spm`), vocab.json and merges.txt (`gpt2`), or tokenizer/ (`llama3`, `qwen`)."""
    lines = TEXT.splitlines()
    if kind == "spm":
        import sentencepiece

        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=model, model_type="bpe", vocab_size=size, byte_fallback=True,
            character_coverage=1.0, split_digits=True, normalization_rule_name="identity",
            remove_extra_whitespaces=False, num_threads=1, minloglevel=2,
        )  # fmt: skip
        return Path("tokenizer.model").write_bytes(model.getvalue())

    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

    added = {
        "gpt2": ["<|endoftext|>"],
        "llama3": ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        "qwen": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    }[kind]
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "gpt2")
    if kind != "gpt2":
        pattern = LLAMA3_SPLIT if kind == "llama3" else LLAMA3_SPLIT.replace("{1,3}", "")
        bpe.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(Regex(pattern), "isolated"), bpe.pre_tokenizer]
        )
    if kind == "qwen":
        bpe.normalizer = normalizers.NFC()
    bpe.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        lines, trainers.BpeTrainer(vocab_size=size - len(added), initial_alphabet=alphabet, show_progress=False)
    )
    if kind == "gpt2":
        bpe.model.save(".")
        vocab = {**json.loads(Path("vocab.json").read_text(encoding="utf-8")), added[0]: size - 1}
        Path("vocab.json").write_text(json.dumps(vocab))
        Path("gpt2").mkdir()  # both frameworks ask transformers for "gpt2": this folder answers to that name
        Path("gpt2/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer"}))
        return [shutil.copy(name, "gpt2") for name in ("vocab.json", "merges.txt")]

    import transformers

    bpe.add_special_tokens(added)
    if kind == "llama3":
        first = [(added[0], bpe.token_to_id(added[0]))]
        bpe.post_processor = processors.TemplateProcessing(single=f"{added[0]} $A", special_tokens=first)
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, bos_token=added[0], eos_token=added[-1])
        turn = "<|start_header_id|>{{ m.role }}<|end_header_id|>{{ m.content }}<|eot_id|>"
    else:
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, pad_token=added[0], eos_token=added[-1])
        turn = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    wrapped.chat_template = "{% for m in messages %}" + turn + "{% endfor %}"
    wrapped.save_pretrained("tokenizer")


def pieces(inner, size):
    """The token for each id, from the SentencePiece or transformers object inside a framework's tokenizer."""
    return (getattr(inner, "id_to_piece", None) or inner.convert_ids_to_tokens)(list(range(size)))


def randomise(chunks, seed, tied, zero_centred=False):
    """Every tensor has its own seed. Ranks that hold copies of one tensor get the same values."""
    from megatron.core import parallel_state as groups

    split = ("word_embeddings", "output_layer", "linear_qkv.weight", "linear_qkv.bias", "linear_fc1.weight")
    split += ("linear_fc1.bias", "linear_proj.weight", "linear_fc2.weight", "query_key_value", "dense_h_to_4h")
    split += ("self_attention.dense.weight", "dense_4h_to_h.weight")
    for index, chunk in enumerate(chunks):
        for name, parameter in chunk.named_parameters():
            label = f"{name} stage {groups.get_pipeline_model_parallel_rank()} chunk {index}"
            if name.endswith("word_embeddings.weight") or (tied and name.endswith("output_layer.weight")):
                label = "word_embeddings"
            if any(part in name for part in split):
                label += f" slice {groups.get_tensor_model_parallel_rank()}"
            values = torch.randn(
                parameter.shape, generator=torch.Generator().manual_seed(zlib.crc32(f"{seed} {label}".encode()))
            )
            if "embeddings" in label:
                values *= 0.1  # small, so that the norm's epsilon shows
            elif parameter.ndim == 2:
                values *= 1.2 / parameter.shape[1] ** 0.5
            elif name.endswith("weight"):
                values = values * 0.25 + (0 if zero_centred else 1)
            else:
                values *= 0.25
            parameter.data.copy_(values)


class CpuTorch:
    """torch, for the rotary module of megatron-core 0.21, which names a CUDA device for its cache."""

    def __getattr__(self, name):
        return (lambda *args: torch.device("cpu")) if name == "device" else getattr(torch, name)


def record(chunks, hidden_size, encode, vocab, pad):
    """Runs this rank's part of the model, and writes expected.safetensors and tokens.json from the last stage."""
    from megatron.core import parallel_state as groups
    from megatron.core.models.common.embeddings import rotary_pos_embedding

    rotary_pos_embedding.torch = CpuTorch()
    torch.cuda.is_current_stream_capturing = lambda: False
    lines, length = TEXT.splitlines(), max(LENGTHS)
    ids, mask = torch.full((len(LENGTHS), length), pad), torch.zeros(len(LENGTHS), length, dtype=torch.long)
    for row, count in enumerate(LENGTHS):
        ids[row, :count] = torch.tensor(encode(" ".join(lines[5 * row :]))[:count])
        mask[row, :count] = 1
    ids[0, 5], ids[0, 6] = len(vocab) - 1, 0  # the first and last rows of the embedding
    positions = torch.arange(length).expand_as(ids)
    future = torch.ones(1, 1, length, length, dtype=torch.bool).triu(1)
    stage, stages = groups.get_pipeline_model_parallel_rank(), groups.get_pipeline_model_parallel_world_size()
    for index, chunk in enumerate(chunks):
        assert all(p.dtype == torch.float32 for p in chunk.parameters())
        if (index, stage) != (0, 0):
            incoming = torch.empty(length, len(LENGTHS), hidden_size)
            dist.recv(incoming, groups.get_pipeline_model_parallel_prev_rank())
            chunk.set_input_tensor(incoming)
        with torch.no_grad():
            result = chunk.eval()(ids, positions, future).contiguous()
        if (index, stage) != (len(chunks) - 1, stages - 1):
            dist.send(result, groups.get_pipeline_model_parallel_next_rank())
    if stage < stages - 1:
        return
    slices = [torch.empty_like(result) for _ in range(groups.get_tensor_model_parallel_world_size())]
    dist.all_gather(slices, result, group=groups.get_tensor_model_parallel_group())
    if groups.get_tensor_model_parallel_rank() == 0:
        logits = torch.cat(slices, -1)[..., : len(vocab)].contiguous()
        assert logits.shape == (*ids.shape, len(vocab)) and logits.isfinite().all()
        save_file({"input_ids": ids, "attention_mask": mask, "logits": logits}, "expected.safetensors")
        tokens = {"vocab": vocab, "encode": [{"text": text, "ids": list(encode(text))} for text in SAMPLES]}
        Path("tokens.json").write_text(json.dumps(tokens, ensure_ascii=False) + "\n", encoding="utf-8")


def on_every_rank(function, case):
    """One forked process per rank, joined by gloo over loopback."""
    ranks = case.get("tp", 1) * case.get("pp", 1)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def work(rank):
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), WORLD_SIZE=str(ranks), NODE_RANK="0")
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        SAMPLES.extend(case.get("samples", []))
        try:
            dist.init_process_group("gloo", f"file://{Path(f'group-{port}').resolve()}", rank=rank, world_size=ranks)
            writer = sys.modules.get("megatron.core.dist_checkpointing.strategies.filesystem_async")
            if hasattr(writer, "_results_queue"):  # its own queue starts a new interpreter, which is slow
                writer._results_queue = multiprocessing.get_context("fork").Manager().Queue()
            function(case)
            dist.barrier()
        except BaseException:
            sys.exit(traceback.format_exc())

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(rank,)) for rank in range(ranks)]
    for worker in workers:
        worker.start()
    while any(w.is_alive() for w in workers) and not any(w.exitcode for w in workers):
        next((w for w in workers if w.is_alive()), workers[0]).join(0.2)
    failed = any(w.exitcode for w in workers)
    for worker in workers:
        worker.kill()
    if failed:
        raise RuntimeError(f"{function.__name__} failed")


def main(writers, packages):
    """`writers` maps a case's `writer` to (save, run, describe). A run makes the cases of the installed release."""
    cases_file, output, *names = sys.argv[1:]
    output, script = Path(output).resolve(), Path(sys.argv[0]).name
    for name, case in runpy.run_path(cases_file)["CASES"].items():
        if case["writer"] not in writers or case["core"] != version("megatron-core") or (names and name not in names):
            continue
        save, run, describe = writers[case["writer"]]
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            write_tokenizer(*case["tokenizer"])
            on_every_rank(save, case)
            on_every_rank(run, case)
            folder = output / name
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "source").mkdir(parents=True)
            for item in (case["saved"], *case.get("assets", {}).values()):
                (shutil.copytree if Path(item).is_dir() else shutil.copy)(item, folder / "source" / item)
            shutil.copy("expected.safetensors", folder)
            shutil.copy("tokens.json", folder)
            os.chdir(output)
        about = {
            "recipe": "nemo-gpt" if case["writer"].startswith("nemo") else "megatron-gpt",
            "source": f"source/{case['saved']}",
            "assets": {role: f"source/{item}" for role, item in case.get("assets", {}).items()},
            "kind": "decoder",
            "produced_by": {
                **{p: version(p) for p in packages(case)},
                "script": f"_make/{script}",
                "cases": f"_make/{Path(cases_file).name}",
            },
            "fidelity": f"{describe(case)} {case.get('note', '')}".strip()
            + " The logits omit the vocabulary's padding rows.",
            "traps": case["traps"],
        }
        (folder / "case.json").write_text(json.dumps(about, indent=2) + "\n")
        print("made", name, flush=True)

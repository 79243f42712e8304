"""fairseq's checkpoints as people have them, and the variants that the corpus lacks."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file
from subword_nmt.apply_bpe import BPE

import hubconv
from hubconv.formats.transformers.tokenizer_files import MBART_CODES
from support import loading
from support.corpus import Case, cases
from support.fairseq import Fairseq, write_dictionary
from support.project import card_example

CASES = cases("fairseq-")
BART, ROBERTA, MBART = (Case(f"fairseq-{name}") for name in ("bart-args-fp16", "roberta-inproj", "mbart"))


def convert(source, **options):
    return hubconv.convert("fairseq", source=source, out="out", **options)


def document(name, folder="out"):
    return json.loads(Path(folder, name).read_bytes())


def run_example(folder="out"):
    names = {}
    exec(card_example(folder).replace('name = "."', f"name = {str(folder)!r}"), names)
    return names


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_folder_alone_is_enough_and_the_cards_example_runs(case, released):
    assert convert(case.source.parent).report.files == document("verification.json", released(case))["files"]
    assert run_example()["inputs"].input_ids.numel() > 2


@pytest.mark.parametrize("ending", ["gz", "bz2"])
def test_an_official_archive_in_the_current_folder_needs_no_option_and_fetches_gpt2(ending, hub, cli, released):
    bpe = {"vocab.json": BART.assets["vocab"].read_bytes(), "merges.txt": BART.assets["merges"].read_bytes()}
    hub.add("openai-community/gpt2", bpe)
    with tarfile.open(f"bart.large.tar.{ending}", f"w:{ending}") as tar:
        for path in (BART.source, BART.assets["dict"]):
            tar.add(path, f"bart.large/{path.name}")
    assert cli("convert", "fairseq", "--out", "out").status == 0
    assert document("verification.json")["files"] == document("verification.json", released(BART))["files"]


def test_gpt2s_bpe_is_not_taken_for_a_smaller_one(hub, refused):
    ids = json.loads(BART.assets["vocab"].read_bytes()) | {f"x{index}": index for index in range(353, 999)}
    bpe = {"vocab.json": json.dumps(ids).encode(), "merges.txt": BART.assets["merges"].read_bytes()}
    hub.add("openai-community/gpt2", bpe)
    source = shutil.copy(BART.source, ".")
    assert "--vocab and --merges" in refused(source, "--dict", BART.assets["dict"], recipe="fairseq")


def test_an_ensemble_asks_for_a_member(refused):
    run = Fairseq("inproj-two-dicts")
    shutil.copy(run.path, "run/model2.pt")
    assert "--member" in refused("run", recipe="fairseq")
    assert convert("run", member="model2.pt").report.passed
    assert hubconv.verify("out", source="run").passed


def test_pieces_are_found_in_the_current_folder_and_a_missing_one_is_named(cli, refused):
    shutil.copytree(Case("fairseq-prenorm-model-parallel").source.parent, ".", dirs_exist_ok=True)
    assert cli("convert", "fairseq", "--out", "first").status == 0
    Path("checkpoint_last-model_part-1.pt").unlink()
    assert "lacks checkpoint_last-model_part-1.pt" in refused("checkpoint_last-model_part-0.pt", recipe="fairseq")


def test_the_optimizers_state_is_never_read():
    run = Fairseq("bart-cfg")
    run.saved["last_optimizer_state"] = torch.full((99,), 1234.5)
    run.path.write_bytes(run.save().read_bytes().replace(torch.full((99,), 1234.5).numpy().tobytes(), bytes(396)))
    assert convert(run.path).report.passed  # though that member's checksum is now wrong


def test_hydras_nested_settings():
    run = Fairseq("bart-cfg")
    nested = {side: {"attention_heads": 4, "learned_pos": True, "embed_dim": "${x}"} for side in ("encoder", "decoder")}
    run.saved["cfg"]["model"] = {"_name": "bart_base", "activation_fn": "gelu", **nested}
    assert run.convert(reference=run.case.expected).report.evidence == "framework"


@pytest.mark.parametrize("name", ["mbart", "inproj-two-dicts"])
def test_languages_that_are_not_recorded_come_from_the_dictionaries_names(name, released):
    run = Fairseq(name)
    run.settings |= {"source_lang": None, "target_lang": None}
    assert run.convert(**run.case.assets).report.files == document("verification.json", released(run.case))["files"]


def test_embedding_norms_that_the_settings_do_not_enable_are_kept():
    run = Fairseq("mbart")
    run.settings["layernorm_embedding"] = False
    assert run.convert(reference=MBART.expected).report.evidence == "framework"


def learned_without_embedding_norm(name, **settings):
    run = Fairseq(name)
    run.without("layernorm_embedding")
    run.settings |= settings
    return run


def partly_tied(name, pre_norm=False, **settings):
    run = Fairseq(name)
    for side in ("encoder", "decoder") if pre_norm else ():
        run.settings[f"{side}_normalize_before"] = True
        run.state |= {f"{side}.layer_norm.weight": torch.full((32,), 1.1), f"{side}.layer_norm.bias": torch.zeros(32)}
    run.settings |= {"share_all_embeddings": False, "share_decoder_input_output_embed": True} | settings
    run.state["encoder.embed_tokens.weight"] = run.state["encoder.embed_tokens.weight"].flip(1)
    return run


def uneven_positions():
    run = Fairseq("bart-cfg")
    run.state["decoder.embed_positions.weight"] = run.state["decoder.embed_positions.weight"][:30]
    return run


VARIANTS = {
    "BlenderbotForConditionalGeneration": lambda: learned_without_embedding_norm("mbart"),
    "FSMTForConditionalGeneration learned": lambda: learned_without_embedding_norm("bart-cfg", arch="transformer"),
    "FSMTForConditionalGeneration partly tied": lambda: partly_tied("transformer-sinusoidal"),
    "BartForConditionalGeneration partly tied": lambda: partly_tied("bart-cfg", activation_fn="relu_squared"),
    "MBartForConditionalGeneration partly tied": lambda: partly_tied("mbart"),
    "M2M100ForConditionalGeneration partly tied": lambda: partly_tied("transformer-sinusoidal", pre_norm=True),
    "BartForConditionalGeneration uneven": uneven_positions,
}
LOGITS = """
import json, sys, torch, transformers
ids = torch.arange(4, 24)[None]
models = (transformers.AutoModelForSeq2SeqLM.from_pretrained(folder) for folder in sys.argv[1:])
print(json.dumps([model(ids, decoder_input_ids=ids, use_cache=False).logits.tolist() for model in models]))
"""


def test_each_variant_verifies_as_its_class_and_version_4_agrees_or_the_card_says_not():
    for name, make in VARIANTS.items():
        make().convert()
        assert document("config.json")["architectures"] == [name.split()[0]]
        Path("out").rename(name), shutil.rmtree("run")
    if "OLD_TRANSFORMERS" not in os.environ:
        pytest.skip("`make test` installs transformers 4")
    old, new = (
        json.loads(subprocess.check_output([sys.executable, "-c", LOGITS, *VARIANTS], env=os.environ | path))
        for path in ({"PYTHONPATH": os.environ["OLD_TRANSFORMERS"]}, {})
    )
    agrees = {
        name: torch.allclose(torch.tensor(a), torch.tensor(b), atol=1e-4)
        for name, a, b in zip(VARIANTS, old, new, strict=True)
    }
    assert agrees == {name: "5 and 4.57" in Path(name, "README.md").read_text(encoding="utf-8") for name in VARIANTS}


def test_a_roberta_classifier_has_its_labels_and_keeps_its_lm_head():
    run = Fairseq("roberta-inproj")
    head = run.add_classifier("sentiment", 2)
    write_dictionary(run.folder / "label/dict.txt", ["bad", "good", "madeupword0000", "madeupword0001"])
    (run.folder / "input0").mkdir()
    (run.folder / "dict.txt").rename(run.folder / "input0/dict.txt")
    run.convert()
    assert list(run_example()["model"].config.id2label.values()) == ["bad", "good"]
    assert document("provenance.json")["options"]["labels"] == ["bad", "good"]
    expected = load_file(ROBERTA.expected)
    hidden = torch.tanh(expected["last_hidden_state"][:, 0] @ head["dense.weight"].T + head["dense.bias"])
    found = loading.load(transformers.AutoModelForSequenceClassification, "out")(
        expected["input_ids"], expected["attention_mask"]
    )
    torch.testing.assert_close(found.logits, hidden @ head["out_proj.weight"].T + head["out_proj.bias"])
    assert max(loading.output_errors("out", ROBERTA.expected).values()) <= loading.TOLERANCE


def test_a_bart_classifier_and_the_choice_among_several(refused):
    run = Fairseq("bart-args-fp16")
    run.add_classifier("mnli", 3), run.add_classifier("other", 2)
    assert "--drop classification_heads." in refused(run.save(), recipe="fairseq")
    report = run.convert(drop="classification_heads.other").report
    assert "class_logits" in [item.name for item in report.checks[1].measurements]
    assert list(run_example()["model"].config.id2label.values()) == ["contradiction", "neutral", "entailment"]
    run.convert(drop="classification_heads.mnli", labels="no,yes")
    assert document("config.json")["label2id"] == {"no": 0, "yes": 1}
    assert "--labels names 1" in refused(run.path, "--drop", "*.mnli", "--labels", "one", recipe="fairseq")


@pytest.mark.parametrize("case", [ROBERTA, Case("fairseq-xlmr-hydra")], ids=str)
def test_a_mask_takes_the_space_before_it_as_in_fill_mask(case, released):
    tokenizer = transformers.AutoTokenizer.from_pretrained(released(case))
    before, after = (tokenizer(text).input_ids for text in ("The ferry", " at seven."))
    assert tokenizer("The ferry <mask> at seven.").input_ids == [
        *before[:-1],
        len(case.tokens["vocab"]) - 1,
        *after[1:],
    ]


def test_tokens_that_the_dictionary_lacks_are_never_generated_and_take_no_probability(released):
    case = Case("fairseq-bart-cfg")
    size, expected = len(case.tokens["vocab"]), load_file(case.expected)
    model = loading.load(transformers.AutoModelForSeq2SeqLM, released(case))
    assert model.generation_config.suppress_tokens == [1, *range(size, model.config.vocab_size)]
    logits = model(expected["input_ids"], expected["attention_mask"], expected["decoder_input_ids"]).logits
    torch.testing.assert_close(
        logits.log_softmax(-1)[..., :size], expected["logits"].log_softmax(-1), atol=1e-4, rtol=0
    )


def test_a_generation_config_is_added_and_cannot_change_the_start(cli):
    Path("g.json").write_text('{"num_beams": 2, "min_length": 12, "no_repeat_ngram_size": 3}')
    BART.convert("out", generation_config="g.json")
    settings = document("generation_config.json")
    assert (settings["num_beams"], settings["decoder_start_token_id"], settings["forced_bos_token_id"]) == (2, 2, 0)
    Path("g.json").write_text('{"decoder_start_token_id": 0}')
    with pytest.raises(hubconv.HubconvError, match="decoder_start_token_id"):
        BART.convert("out", generation_config="g.json")


def test_a_generation_config_that_would_be_ignored_or_break_is_refused(refused):
    Path("g.json").write_text('{"beam": 4, "num_beams": "four", "max_new_tokens": 900}')
    message = refused(BART.source, "--generation-config", "g.json", recipe="fairseq")
    assert [cause for cause in ("Did you mean num_beams?", "type int", "64 positions") if cause not in message] == []


def test_the_cards_way_to_encode_targets_with_moses(released):
    case = Case("fairseq-inproj-two-dicts")
    names = {"t": transformers.AutoTokenizer.from_pretrained(released(case))}
    for line in re.findall(r"`(t\..*?)`", (released(case) / "README.md").read_text(encoding="utf-8")):
        exec(line, names)
    text = "Die Kinder lassen die Glocke schwimmen."
    assert names["t"].decode(names["t"](text).input_ids[:-1]) == text


def test_mbart_changes_language_after_loading(released):
    tokenizer = transformers.AutoTokenizer.from_pretrained(released(MBART), src_lang="[fr_XX]")
    encoded = tokenizer("Hello", text_target="Hallo")
    assert tokenizer.convert_ids_to_tokens(encoded.input_ids[-2:] + encoded.labels[-1:]) == [
        "</s>",
        "[fr_XX]",
        "[de_DE]",
    ]


def test_mbart_cc25_with_its_unigram_model():
    run, unigram = Fairseq("mbart"), Case("fairseq-xlmr-hydra")
    shutil.rmtree("run"), Path("run").mkdir()
    shutil.copy(unigram.assets["spm"], "run/sentence.bpe.model"), shutil.copy(unigram.assets["dict"], "run")
    run.settings |= {"task": "multilingual_denoising", "add_lang_token": True, "langs": MBART_CODES.replace(" ", ",")}
    run.settings |= {"source_lang": None, "target_lang": None}
    run.resize(len(unigram.tokens["vocab"]) + 25)
    run.convert()
    tokenizer = run_example()["tokenizer"]
    tokenizer.src_lang = "ar_AR"
    row = unigram.tokens["encode"][0]
    assert tokenizer(row["text"]).input_ids == [*row["ids"][1:], len(unigram.tokens["vocab"]) - 1]


@pytest.mark.parametrize("is_nllb", [False, True])
def test_m2m100_and_nllb_keep_their_language_tokens(is_nllb):
    run, pieces = Fairseq("mbart"), MBART.tokens["vocab"][4:-4]
    run.without("layernorm_embedding"), run.without("embed_positions")
    for path in run.folder.glob("dict.*"):
        path.unlink()
    run.settings |= {"arch": "transformer_wmt_en_de_big", "task": "translation_multi_simple_epoch", "langs": None}
    run.settings |= {
        "encoder_learned_pos": False,
        "decoder_learned_pos": False,
        "source_lang": None,
        "target_lang": None,
    }
    run.settings |= {"encoder_langtok": "src", "decoder_langtok": True, "lang_pairs": "de-en,en-fr"}
    languages = ["__de__", "__en__", "__fr__"]
    if is_nllb:
        run.settings["langs"], added = (
            ["de", "en", "fr"],
            [*languages, "<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>"],
        )
        write_dictionary(run.folder / "dictionary.txt", pieces)
    else:
        write_dictionary(run.folder / "model_dict.128k.txt", pieces + (added := [*languages, "madeupwordforbt"]))
        write_dictionary(run.folder / "data_dict.128k.txt", pieces)
    run.resize(4 + len(pieces) + len(added))
    run.convert()
    names = run_example()
    tokenizer = names["tokenizer"]
    assert tokenizer.convert_ids_to_tokens(range(4 + len(pieces), len(tokenizer))) == added
    assert tokenizer.convert_ids_to_tokens(names["ids"][:2].tolist()) == ["</s>", "__en__"]
    tokenizer.src_lang = "__fr__"
    assert tokenizer("Hello").input_ids == [tokenizer.vocab["__fr__"], *MBART.tokens["encode"][2]["ids"][:-1]]


def test_two_dictionaries_without_moses_ship_two_tokenizers():
    run, symbols = Fairseq("transformer-sinusoidal"), Case("fairseq-transformer-sinusoidal").tokens["vocab"]
    run.settings["share_all_embeddings"] = False
    lines = (run.folder / "dict.tgt.txt").read_text().splitlines()
    (run.folder / "dict.tgt.txt").write_text("\n".join(reversed(lines)))
    run.convert()
    assert run_example()["tokenizer"].convert_ids_to_tokens(range(4, len(symbols))) == symbols[:3:-1]


def test_fastbpe_codes_cut_words_as_subword_nmt_does():
    run = Fairseq("inproj-two-dicts")
    codes = (run.folder / "bpecodes").read_text(encoding="utf-8")
    (run.folder / "bpecodes").write_bytes("".join(f"{line} 7\r\n" for line in codes.splitlines()[1:]).encode())
    run.convert()
    tokenizer, theirs = transformers.AutoTokenizer.from_pretrained("out"), BPE(io.StringIO(codes))
    words = [token for token in BART.tokens["vocab"] + MBART.tokens["vocab"] if token.isalpha()]
    for word in map("".join, zip(words, reversed(words), strict=True)):
        assert "@@ ".join(tokenizer.tokenize(word)).removesuffix("</w>") == theirs.process_line(word)


def test_overwritten_special_tokens_as_in_camembert():
    run = Fairseq("xlmr-hydra")
    lines = (run.folder / "dict.txt").read_text(encoding="utf-8").split("\n")
    lines[-4:-1] = [f"{token} 999 #fairseq:overwrite" for token in ("<unk>", "<s>", "</s>")]
    (run.folder / "dict.txt").write_text("\n".join(lines), encoding="utf-8")
    run.convert()
    assert transformers.AutoTokenizer.from_pretrained("out")("☃").input_ids[::3] == [329, 330]


def test_sentencepiece_pieces_outside_the_dictionary_act_as_unknown(released):
    case = Case("fairseq-prenorm-untied-dictconfig")
    ours, vocab = transformers.AutoTokenizer.from_pretrained(released(case)), case.tokens["vocab"]
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(case.assets["spm"]))
    text = " ".join(token.strip("▁") for token in MBART.tokens["vocab"][4:-4])
    ids = ours(text, add_special_tokens=False).input_ids
    assert max(ids) >= len(vocab)
    wanted = [piece if piece in vocab else "<unk>" for piece in theirs.encode(text, out_type=str)]
    assert [vocab[index] if index < len(vocab) else "<unk>" for index in ids] == wanted

"""A tokenizer's files. The generic class serves wherever it can, since it alone obeys tokenizer.json."""

from dataclasses import replace

from hubconv.containers.stream import json_bytes
from hubconv.model.model import Model
from hubconv.tokenization.classes import ClassPipeline
from hubconv.tokenization.drift import TextDrift
from hubconv.tokenization.moses import MosesBPE
from hubconv.tokenization.sentencepiece import SentencePiece
from hubconv.tokenization.tokenizer import Json, Tokenizer
from hubconv.tokenization.wordpiece import WordPiece

GENERIC = "PreTrainedTokenizerFast"  # the name that both versions know
TARGET_FOLDER = "target_tokenizer"
MBART_CODES = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM ne_NP nl_XX "
    "ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"
)


def tokenizer_class(model: Model) -> str:
    tokenizer = model.tokenizer
    if isinstance(tokenizer, MosesBPE):
        return "FSMTTokenizer"
    if isinstance(tokenizer, ClassPipeline):
        return tokenizer.loader
    languages = tokenizer.languages
    if not (languages and isinstance(tokenizer, SentencePiece) and tokenizer.is_usual) or model.target_tokenizer:
        return GENERIC
    # These two can change language after loading. In version 5 each is bound to one algorithm and builds the rest.
    eos, frame = tokenizer.special["eos"], tokenizer.frame.single
    if tokenizer.is_bpe and frame in (("$A", eos, languages.source), (languages.source, "$A", eos)):
        return "NllbTokenizer"
    has_mbarts = {f"[{code}]" for code in MBART_CODES.split()} <= set(languages.tokens)
    return "MBartTokenizer" if has_mbarts and frame == ("$A", eos, languages.source) else GENERIC


def drift(model: Model) -> tuple[TextDrift, ...]:
    imposed: dict[str, tuple[TextDrift, ...]] = {"FSMTTokenizer": ("punctuation",), "NllbTokenizer": ("whitespace",)}
    if model.origin.startswith("transformers"):  # the source has the same class
        return model.tokenizer.drift
    return (*model.tokenizer.drift, *imposed.get(tokenizer_class(model), ()))


def named_for_its_class(model: Model) -> Tokenizer:
    """MBartTokenizer insists on its own names for the languages, which have no brackets."""
    tokenizer = model.tokenizer
    if tokenizer_class(model) != "MBartTokenizer" or not (languages := tokenizer.languages):
        return tokenizer
    bare = {token: token.strip("[]") for token in languages.tokens}
    return replace(
        tokenizer,
        tokens=[bare.get(token, token) for token in tokenizer.tokens],
        own_frame=tokenizer.frame._replace(single=tuple(bare.get(part, part) for part in tokenizer.frame.single)),
        languages=replace(
            languages, tokens=tuple(bare.values()), source=bare[languages.source], target=bare[languages.target]
        ),
    )


def tokenizer_files(model: Model) -> dict[str, bytes]:
    tokenizer, kind, stacks = named_for_its_class(model), tokenizer_class(model), model.architecture
    config = _config(tokenizer, kind, stacks.first.positions)
    if isinstance(tokenizer, MosesBPE):
        return _moses_files(tokenizer, model.target_tokenizer or tokenizer, config)
    if stacks.is_causal:  # Qwen2's class would fill in a missing role
        config |= {f"{role}_token": None for role in ("bos", "eos", "unk", "pad") if role not in tokenizer.special}
        config["clean_up_tokenization_spaces"] = False
    templates = tokenizer.chat_templates
    if is_named := bool(templates.keys() - {"default"}):
        config["chat_template"] = [{"name": name, "template": text} for name, text in templates.items()]
    files = _pipeline_files(tokenizer, config)
    if templates and not is_named:
        files["chat_template.jinja"] = templates["default"].replace("\r\n", "\n").encode()
    if second := model.target_tokenizer:
        inner = _pipeline_files(second, _config(second, GENERIC, stacks.last.positions))
        files |= {f"{TARGET_FOLDER}/{name}": content for name, content in inner.items()}
    return files


def _pipeline_files(tokenizer: Tokenizer, config: Json) -> dict[str, bytes]:
    # Indenting a vocabulary would take longer than all else here together.
    return {
        "tokenizer.json": json_bytes(tokenizer.pipeline(), indent=None),
        "tokenizer_config.json": json_bytes(config),
    }


def _moses_files(source: MosesBPE, target: Tokenizer, config: Json) -> dict[str, bytes]:
    def vocabulary(tokenizer: Tokenizer) -> bytes:
        def marked(token: str) -> str:  # FSMT marks the pieces that end a word, and fairseq those that do not
            is_special = token in tokenizer.special.values()
            return token if is_special else token[:-2] if token.endswith("@@") else f"{token}</w>"

        return json_bytes({marked(token): index for token, index in tokenizer.ids.items()}, indent=None)

    config |= {"langs": [source.language, source.target_language], "do_lower_case": source.lowercase}
    return {
        "vocab-src.json": vocabulary(source),
        "vocab-tgt.json": vocabulary(target),
        "merges.txt": "".join(f"{left} {right}\n" for left, right in source.merges).encode(),
        "tokenizer_config.json": json_bytes(config | {"sep_token": source.special["eos"]}),
    }


def _config(tokenizer: Tokenizer, kind: str, positions: int) -> Json:
    config: Json = {
        "tokenizer_class": kind,
        "model_input_names": ["input_ids", *(["token_type_ids"] if tokenizer.frame.typed else []), "attention_mask"],
        "model_max_length": positions,
        **{f"{role}_token": token for role, token in tokenizer.special.items()},
    }
    if isinstance(tokenizer, WordPiece):  # for those who ask for BertTokenizer, which rebuilds its pipeline from these
        config |= {
            "do_lower_case": tokenizer.lowercase,
            "strip_accents": tokenizer.strip_accents,
            "tokenize_chinese_chars": tokenizer.split_chinese,
        }
    if isinstance(tokenizer, ClassPipeline):
        config |= tokenizer.settings
    if (languages := tokenizer.languages) and kind != GENERIC:
        config |= {
            "mask_token": tokenizer.special.get("mask"),  # else the class appends one, past the embedding's end
            "additional_special_tokens": languages.tokens,
            "src_lang": languages.source,
            "tgt_lang": languages.target,
            "legacy_behaviour": tokenizer.frame.single[0] == "$A",  # the language follows the text
        }
    return config

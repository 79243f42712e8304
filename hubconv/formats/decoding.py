"""--generation-config: decoding settings in transformers' terms, which would ignore a misspelt one."""

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, listing, suggestion

_KINDS: dict[str, tuple[type, ...]] = {
    "num_beams num_return_sequences top_k no_repeat_ngram_size encoder_no_repeat_ngram_size": (int,),
    "min_length max_length min_new_tokens max_new_tokens": (int,),
    "eos_token_id": (int, list),
    "bos_token_id pad_token_id decoder_start_token_id forced_bos_token_id forced_eos_token_id": (int,),
    "temperature top_p min_p typical_p length_penalty repetition_penalty encoder_repetition_penalty": (int, float),
    "do_sample use_cache renormalize_logits _from_model_config": (bool,),
    "early_stopping": (bool, str),
    "bad_words_ids suppress_tokens begin_suppress_tokens": (list,),
    "transformers_version": (str,),
}
_TYPES = {key: types for keys, types in _KINDS.items() for key in keys.split()}
_FAIRSEQ_NAMES = {"beam": "num_beams", "lenpen": "length_penalty", "max_len_b": "max_length", "min_len": "min_length"}


def read_decoding(blob: Blob, positions: int) -> dict[str, object]:
    settings, faults = blob.json(), []
    for key, value in settings.items():
        if key not in _TYPES:
            faults.append(f"{key} is no setting that hubconv knows.{suggestion(_FAIRSEQ_NAMES.get(key, key), _TYPES)}")
        elif value is not None and type(value) not in _TYPES[key]:
            faults.append(f"{key} must be of the type {' or '.join(kind.__name__ for kind in _TYPES[key])}")
        elif value and key.startswith(("min_length", "max_length", "min_new", "max_new")) and value > positions:
            faults.append(f"{key} is {value}, and the decoder has {positions} positions")
    if faults:
        raise HubconvError(listing(f"{blob.name} cannot be used", faults))
    return settings

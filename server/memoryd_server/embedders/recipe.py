"""How a model is meant to be run, read from the files that sentence-transformers saves."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Gives a model's file by its relative name, or None if the model has no such file.
Find = Callable[[str], Path | None]

MODULES = "modules.json"

# Before `pooling_mode`, each mode was a flag.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLINGS = ("cls", "max", "mean", "lasttoken")
# Attention takes memory by the square of the window, on every core at once.
_WIDEST_WINDOW = 2048


class UnusableModel(Exception):
    """Says what is wrong with a model, in words that callers may see: no paths."""


@dataclass(frozen=True)
class Recipe:
    pooling: str
    # In tokens, with the special ones and the prefix.
    window: int
    query_prefix: str = ""
    passage_prefix: str = ""
    lower_case: bool = False


def read_recipe(find: Find) -> Recipe:
    def read(name: str) -> Any:
        path = find(name)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise UnusableModel(f"its {name} is not JSON") from error

    modules = read(MODULES)
    if not modules:
        raise UnusableModel(f"it has no {MODULES} to say how its output is pooled")
    steps = [module["type"].rpartition(".")[2] for module in modules]
    if steps not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise UnusableModel(
            f"its steps are {', '.join(steps)}, and only Transformer, Pooling and Normalize are run"
        )

    pooling = read(f"{modules[1]['path']}/config.json")
    transformer = read("sentence_bert_config.json")
    query_prefix, passage_prefix = _prefixes(read("config_sentence_transformers.json"))
    if (query_prefix or passage_prefix) and not pooling.get("include_prompt", True):
        raise UnusableModel("it leaves its prompts out of pooling, which is not supported")
    window = transformer.get("max_seq_length") or _longest_input(
        read("tokenizer_config.json"), read("config.json")
    )
    return Recipe(
        pooling=_pooling_mode(pooling),
        window=min(int(window), _WIDEST_WINDOW),
        query_prefix=query_prefix,
        passage_prefix=passage_prefix,
        lower_case=transformer.get("do_lower_case", False),
    )


def _pooling_mode(config: dict[str, Any]) -> str:
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLINGS:
        raise UnusableModel(
            f"its pooling is {mode or 'not declared'}, and must be one of {', '.join(_POOLINGS)}"
        )
    return mode


def _prefixes(config: dict[str, Any]) -> tuple[str, str]:
    """The prompts for queries and for passages, by the names that sentence-transformers tries."""
    prompts = config.get("prompts") or {}

    def first(*names: str) -> str:
        tried = (*names, config.get("default_prompt_name"))
        return next((prompts[name] for name in tried if prompts.get(name)), "")

    return first("query"), first("document", "passage", "corpus")


def _longest_input(tokenizer: dict[str, Any], model: dict[str, Any]) -> int:
    declared = (tokenizer.get("model_max_length"), model.get("max_position_embeddings"))
    lengths = [int(length) for length in declared if length and length > 0]
    if not lengths:
        raise UnusableModel("it does not declare max_seq_length in sentence_bert_config.json")
    return min(lengths)

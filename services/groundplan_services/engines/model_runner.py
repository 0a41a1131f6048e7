"""A transformers model with its adapters: prefill for one prompt, and one decoding step for a batch."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from groundplan.hosting import HostedModel
from groundplan_services.engines.answer_tree import AnswerTree
from groundplan_services.engines.attention import disable_cudnn_attention
from groundplan_services.engines.image_preprocessing import ImageInputs, ImageSpan
from groundplan_services.engines.kv_cache import KvBatch, create_cache, get_row_key_values
from groundplan_services.engines.prefix_cache import Prefill, PrefixCache
from groundplan_services.protocol import create_request_error
from groundplan_services.vision import read_vision_config

Tensors = dict[str, torch.Tensor]

_PREFILL_CHUNK_TOKENS = 1024  # bounds memory use and cancellation latency


def load_base_model(model: HostedModel) -> Any:
    """Load the base weights of the downloaded `model` on its device, and return the transformers module."""
    disable_cudnn_attention()
    if model.threads:
        torch.set_num_threads(model.threads)
    # Most CPUs emulate 16-bit arithmetic, slowly.
    dtype = "float32" if model.dtype == "auto" and not model.gpu else model.dtype
    model_class: Any = AutoModelForImageTextToText if read_vision_config(model) else AutoModelForCausalLM
    module = model_class.from_pretrained(
        model.weights, dtype=dtype, use_safetensors=True, trust_remote_code=False, attn_implementation="sdpa"
    )
    return module.to("cuda" if model.gpu else "cpu")


class ModelRunner:
    """Runs the forward passes of the downloaded `model` and its adapters. Not thread-safe."""

    def __init__(self, model: HostedModel) -> None:
        self._module = load_base_model(model)
        self._device = self._module.device
        # transformers renamed this argument during version 5.
        has_cache_argument = "cache" in inspect.signature(self._module.forward).parameters
        self._cache_argument = "cache" if has_cache_argument else "past_key_values"
        # PEFT uses an adapter's name as a module name, which cannot contain dots.
        self._peft_names: dict[str | None, str] = {None: "__base__"}
        for number, (name, adapter) in enumerate(model.adapters.items()):
            self._peft_names[name] = f"adapter{number}"
            self._load_adapter(adapter.weights, self._peft_names[name])
        self._module.eval()
        self._prefix_cache = PrefixCache()

    def _load_adapter(self, directory: str, name: str) -> None:
        from peft import PeftModel

        if isinstance(self._module, PeftModel):
            self._module.load_adapter(directory, name)
        else:
            self._module = PeftModel.from_pretrained(self._module, directory, name)

    def prefill_prompt(
        self,
        prompt: list[int],
        adapter: str | None,
        image_inputs: ImageInputs,
        is_cancelled: Callable[[], bool],
    ) -> Prefill | None:
        """Return the prefill of `prompt` with `adapter` and `image_inputs`, or None if `is_cancelled()`
        becomes true.

        The longest cached prefix is reused, so the `n` samples of one request share one prefill.
        """
        cache_key = image_inputs.build_cache_key(prompt)
        prefill, shared_length = self._prefix_cache.find_longest_prefix(cache_key, adapter)
        if not (prefill and prefill.cache_key == cache_key):
            chunks = list(
                _split_prefill_chunks(min(shared_length, len(prompt) - 1), len(prompt), image_inputs.images)
            )
            cache = create_cache(prefill.past if prefill else [], chunks[0][0].start)
            for span, pixel_inputs in chunks:
                if is_cancelled():
                    return None
                position_inputs = (
                    {}
                    if image_inputs.positions is None
                    else {"position_ids": image_inputs.positions[:, None, span]}
                )
                logits = self._prefill_chunk(prompt[span], adapter, cache, pixel_inputs | position_inputs)
            prefill = Prefill(
                cache_key, adapter, get_row_key_values(cache, 0), logits[0, 0], image_inputs.position_offset
            )
        self._prefix_cache.add_prefill(prefill)
        return prefill

    def _prefill_chunk(
        self, tokens: list[int], adapter: str | None, cache: Any, inputs: Tensors
    ) -> torch.Tensor:
        inputs = {name: tensor.to(self._device) for name, tensor in inputs.items()}
        try:
            return self._run_forward_pass([tokens], [adapter], cache, 1, **inputs)
        except (ValueError, RuntimeError) as error:
            if "pixel_values" not in inputs or isinstance(error, torch.OutOfMemoryError):
                raise
            # A prefill does not modify the batch, so only this request fails.
            raise create_request_error(f"the model cannot process an image: {error}", "messages") from None

    def decode_batch(
        self, tokens: Sequence[int], adapters: Sequence[str | None], batch: KvBatch
    ) -> torch.Tensor:
        """Feed one of `tokens` to each row of `batch`, with that row's entry of `adapters`.

        Return each row's next-token logits.
        """
        return self._run_forward_pass(
            [[token] for token in tokens], adapters, batch.cache, 1, **batch.prepare_next_step()
        )[:, 0]

    def score_tree(self, prefill: Prefill, tree: AnswerTree) -> list[float]:
        """Return the summed logprobs of each answer in `tree` after `prefill`.

        The tree's tokens form one row, and the attention mask separates its branches.
        """
        logits, length = prefill.logits[None], len(prefill.cache_key)
        if tree.tokens:
            tree_mask = tree.build_attention_mask().to(self._device)
            positions = length - 1 + tree_mask.sum(1)
            visible = torch.cat([tree_mask.new_ones(len(tree_mask), length), tree_mask], 1)
            inputs = {
                "attention_mask": self._build_attention_masks(visible, positions),
                "position_ids": positions[None] + prefill.position_offset,
            }
            cache = create_cache(prefill.past, length)
            tree_logits = self._run_forward_pass(
                [tree.tokens], [prefill.adapter], cache, len(tree.tokens), **inputs
            )
            logits = torch.cat([logits, tree_logits[0]])
        return tree.compute_likelihoods(logits)

    def _build_attention_masks(self, visible: torch.Tensor, positions: torch.Tensor) -> Any:
        """Add the model's sliding window to `visible`, because transformers uses a 4D mask unchanged."""
        config, full = self._module.config.get_text_config(), visible[None, None]
        if not (window := getattr(config, "sliding_window", None)):
            return full
        prompt_positions = torch.arange(visible.shape[1] - len(positions), device=self._device)
        sliding = full & (positions[:, None] - torch.cat([prompt_positions, positions]) < window)
        by_layer = {"full_attention": full, "sliding_attention": sliding}
        return by_layer if getattr(config, "layer_types", None) else sliding

    def _run_forward_pass(
        self,
        tokens: list[list[int]],
        adapters: Sequence[str | None],
        cache: Any,
        logit_count: int,
        **inputs: Any,
    ) -> torch.Tensor:
        """Return the logits of the last `logit_count` tokens of each row."""
        inputs[self._cache_argument] = cache
        if len(self._peft_names) > 1:
            inputs["adapter_names"] = [self._peft_names[adapter] for adapter in adapters]
        ids = torch.tensor(tokens, device=self._device)
        logits: torch.Tensor = self._module(
            input_ids=ids, use_cache=True, logits_to_keep=logit_count, **inputs
        ).logits
        return logits[:, -logit_count:].float()


def _split_prefill_chunks(
    start: int, length: int, images: Sequence[ImageSpan]
) -> Iterator[tuple[slice, Tensors]]:
    """Yield the token span and pixel inputs of each forward pass from `start`.

    An image is never split, and ends its chunk.
    """
    while start < length:
        end, pixel_inputs = min(start + _PREFILL_CHUNK_TOKENS, length), {}
        image = next((image for image in images if image.end > start), None)
        if image and image.start < end:
            start, end, pixel_inputs = min(start, image.start), image.end, image.inputs
        yield slice(start, end), pixel_inputs
        start = end

"""Two-layer vision-language models with random weights, and input images for them."""

import base64
import io
import random

from support.model_fixtures import create_byte_tokenizer

_PARTS = """{% for part in message.content %}
{%- if part.type == 'text' %}{{ part.text }}{% elif message.role != 'system' %}IMAGE{% endif %}{% endfor %}"""
IDEFICS_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: "
    + _PARTS.replace("IMAGE", "<image>")
    + "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
QWEN_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    + _PARTS.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    + "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "head_dim": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # Makes every token and position affect the output.
}


def create_random_image(seed, size=(96, 64)):
    from PIL import Image

    return Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def build_multimodal_messages(*content, role="user"):
    """Return a list with one message of the texts and images in `content`."""

    def to_content_part(item):
        if isinstance(item, str):
            return {"type": "text", "text": item}
        item.save(file := io.BytesIO(), "PNG")
        url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    return [{"role": role, "content": [to_content_part(item) for item in content]}]


def make_tiny_idefics(directory, **image_options):
    """Save a model like a SmolVLM student, which encodes a 32-pixel frame as 4 tokens."""
    import torch
    import transformers

    torch.manual_seed(0)
    tokenizer = create_byte_tokenizer()
    special_tokens = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    tokenizer.add_tokens(special_tokens, special_tokens=True)
    tokenizer.eos_token, tokenizer.chat_template = "<end_of_utterance>", None
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    images = transformers.Idefics3ImageProcessorPil(**sizes | image_options)
    transformers.Idefics3Processor(images, tokenizer, 4, IDEFICS_TEMPLATE).save_pretrained(directory)
    encoder = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Idefics3Config(
        text_config=_TEXT | {"model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config=encoder | {"image_size": 32, "patch_size": 8},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(directory)
    return str(directory)


def make_tiny_qwen_vl(directory, kind="qwen3_vl"):
    import torch
    import transformers

    torch.manual_seed(0)
    tokenizer = create_byte_tokenizer()
    special_tokens = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    special_tokens |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    tokenizer.add_tokens(list(special_tokens.values()), special_tokens=True)
    tokenizer.chat_template = QWEN_TEMPLATE
    tokenizer.save_pretrained(directory)
    size = {"shortest_edge": 32 * 32, "longest_edge": 128 * 128}
    transformers.Qwen2VLImageProcessorPil(patch_size=16, size=size).save_pretrained(directory)
    rope = {"rope_type": "default", "rope_theta": 100, "mrope_section": [6, 5, 5], "mrope_interleaved": True}
    experts = (
        {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32} if "moe" in kind else {}
    )
    encoder = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 1, "out_hidden_size": 64}
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=_TEXT | experts | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=encoder | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
        **{
            f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in special_tokens.items()
        },
    )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    return str(directory)


def make_vision_adapter(base, directory, targets=r".*(text|language)_model.*\.[qv]_proj"):
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_pretrained(base)
    config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False)
    peft.get_peft_model(model, config).save_pretrained(directory)
    return str(directory)


def build_reference_inputs(directory, content, **options):
    """Return the output of the transformers processors for one message of the texts and images in
    `content`.
    """
    import transformers

    parts = [
        {"type": "text", "text": item} if isinstance(item, str) else {"type": "image"} for item in content
    ]
    images = [item for item in content if not isinstance(item, str)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    messages = [{"role": "user", "content": parts}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    if not images:
        return dict(tokenizer(text, return_tensors="pt"))
    if "<image>" in text:
        processor = transformers.AutoProcessor.from_pretrained(directory)
        options = {"do_image_splitting": False} | options
        return dict(processor(text=text, images=images, return_tensors="pt", **options))
    # Qwen's full processor requires torchvision.
    image_inputs = transformers.Qwen2VLImageProcessorPil.from_pretrained(directory)(
        images, return_tensors="pt", **options
    )
    for grid in image_inputs["image_grid_thw"]:
        text = text.replace("<|image_pad|>", "\0" * (int(grid.prod()) // 4), 1)
    ids = tokenizer(text.replace("\0", "<|image_pad|>"), return_tensors="pt")["input_ids"]
    token_types = (ids == tokenizer.convert_tokens_to_ids("<|image_pad|>")).int()
    return {"input_ids": ids, "mm_token_type_ids": token_types, **image_inputs}


def compute_reference_logprobs(directory, inputs, answer, adapter=None):
    """Return the log-probability of each token of `answer`, from one forward pass."""
    import peft
    import torch
    import transformers

    model = transformers.AutoModelForImageTextToText.from_pretrained(directory, dtype="float32")
    model = peft.PeftModel.from_pretrained(model, adapter) if adapter else model
    full_inputs = {name: tensor for name, tensor in inputs.items() if name != "attention_mask"}
    full_inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([answer])], 1)
    if "mm_token_type_ids" in full_inputs:
        full_inputs["mm_token_type_ids"] = torch.nn.functional.pad(
            full_inputs["mm_token_type_ids"], (0, len(answer))
        )
    with torch.inference_mode():
        logits = model(**full_inputs).logits[0, -len(answer) - 1 : -1]
    return logits.log_softmax(1)[range(len(answer)), answer].tolist()

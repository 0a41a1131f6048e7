"""Stage 3: runs one training stage with TRL. `accelerate launch` runs this module once per device."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any, cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model, prepare_model_for_kbit_training
from transformers import BitsAndBytesConfig, PrinterCallback, ProgressCallback, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from groundplan.errors import Unavailable
from groundplan.io.atomic_writes import write_atomically
from groundplan_services.engines.attention import disable_cudnn_attention
from groundplan_training.common.callbacks import CheckpointCallback, ProgressBarCallback
from groundplan_training.common.gpu_memory import free_memory
from groundplan_training.common.launch import is_launcher_required, join_process_group, launch_distributed
from groundplan_training.common.muon import Muon
from groundplan_training.common.recipe import FinetuneRecipe
from groundplan_training.common.recipe_files import import_recipe_module, load_saved_recipe
from groundplan_training.common.run_paths import RunPaths
from groundplan_training.common.training_spec import TrainingSpec

_LOG_POINT_COUNT = 100
_MAX_ENTROPY_COEFFICIENT = 0.1


class _SmallModelTrainer(SFTTrainer):
    """Omits TRL's chunked loss and its metrics, which suit large vocabularies and take a quarter of a pruned
    model's step.
    """

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Return the cross-entropy of the labelled tokens of `inputs`, divided by `num_items_in_batch`."""
        # Padding is on the right, so causal attention needs no mask.
        states = model.get_decoder()(input_ids=inputs["input_ids"], use_cache=False).last_hidden_state
        labels = inputs["labels"][:, 1:]
        is_labelled = labels >= 0
        logits = model.get_output_embeddings()(states[:, :-1][is_labelled])
        loss = torch.nn.functional.cross_entropy(logits, labels[is_labelled], reduction="sum")
        return loss / num_items_in_batch


def train_stage(run_paths: RunPaths[FinetuneRecipe], index: int) -> list[dict[str, float]]:
    """Train stage `index` of the run at `run_paths`, and return its log.

    Resume from the latest checkpoint, or skip training if the stage is complete.
    """
    recipe = run_paths.recipe
    if not run_paths.get_stage_weights_directory(index).exists():
        CheckpointCallback(run_paths.get_stage_directory(index)).delete_incomplete_checkpoints()
        free_memory()
        if is_launcher_required(recipe):
            launch_distributed(
                recipe, recipe.stages[index].accumulate, __name__, str(run_paths.root), str(index)
            )
        else:
            _train_in_process(run_paths, index)
    for checkpoint in run_paths.get_stage_directory(index).glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    return list(json.loads((run_paths.get_stage_directory(index) / "log.json").read_bytes()))


def _train_in_process(run_paths: RunPaths[FinetuneRecipe], index: int) -> None:
    set_seed(run_paths.recipe.seed)
    disable_cudnn_attention()
    spec, checkpoints = (
        import_recipe_module(run_paths.recipe, "training_spec").create_training_spec(run_paths),
        CheckpointCallback(run_paths.get_stage_directory(index)),
    )
    stage = run_paths.recipe.stages[index]
    create_trainer = _create_grpo_trainer if stage.objective == "grpo" else _create_sft_trainer
    trainer = create_trainer(run_paths, index, spec)
    if stage.optimizer == "muon":
        trainer.optimizer = Muon(trainer.model, stage.learning_rate, stage.beta2, stage.weight_decay)
    for callback_type in (ProgressCallback, PrinterCallback):
        trainer.remove_callback(callback_type)
    trainer.add_callback(ProgressBarCallback(f"Training, stage {index + 1}"))
    trainer.add_callback(checkpoints)
    try:
        trainer.train(resume_from_checkpoint=checkpoints.find_latest_checkpoint())
    except torch.OutOfMemoryError:
        raise Unavailable(
            "the GPU is out of memory: decrease `batch` and increase `accumulate`, or use `lora`"
        ) from None

    saved_directory = run_paths.get_stage_directory(index) / "saved"
    trainer.save_model(str(saved_directory))  # Under ZeRO-3 every process takes part.
    if trainer.is_world_process_zero():
        (saved_directory / "training_args.bin").unlink(missing_ok=True)  # a pickle, which is unsafe to load
        with write_atomically(run_paths.get_stage_directory(index) / "log.json") as temporary_path:
            temporary_path.write_text(
                json.dumps([entry for entry in trainer.state.log_history if "loss" in entry])
            )
        # Created owner-only, but the server may run as another user.
        for file in saved_directory.glob("*.safetensors"):
            shutil.copymode(run_paths.get_stage_directory(index) / "log.json", file)
        saved_directory.replace(run_paths.get_stage_weights_directory(index))


def _create_sft_trainer(run_paths: RunPaths[FinetuneRecipe], index: int, spec: TrainingSpec) -> Any:
    rows = spec.build_sft_dataset(run_paths.recipe.stages[index].objective)
    arguments = SFTConfig(
        **_build_training_arguments(run_paths, index),
        max_length=None,  # Overlong examples were already excluded and reported.
        train_sampling_strategy="batch_rebalance",  # random steps, batched by similar length
        remove_unused_columns=False,  # The sampler needs the `length` column.
    )
    is_pruned_text_model = run_paths.recipe.shrink and run_paths.recipe.kind != "vision"
    is_plain = is_pruned_text_model and not is_launcher_required(run_paths.recipe)
    trainer_type = _SmallModelTrainer if is_plain else SFTTrainer
    return trainer_type(
        _load_stage_model(run_paths, index, spec), arguments, None, rows, None, spec.processor
    )


def _create_grpo_trainer(run_paths: RunPaths[FinetuneRecipe], index: int, spec: TrainingSpec) -> Any:
    rows, reward, max_completion_tokens = spec.build_grpo_inputs()
    stage = run_paths.recipe.stages[index]
    arguments = GRPOConfig(
        **_build_training_arguments(run_paths, index),
        num_generations=stage.samples,
        # A constant bonus makes the policy uniform on tasks where no sample earns a reward.
        use_adaptive_entropy=stage.entropy_target > 0,
        entropy_target=stage.entropy_target,
        entropy_coef_max=_MAX_ENTROPY_COEFFICIENT,
        max_completion_length=max_completion_tokens,
        chat_template_kwargs=dict(spec.template_options),
    )
    return GRPOTrainer(
        _load_stage_model(run_paths, index, spec), reward, arguments, rows, None, spec.processor
    )


def _build_training_arguments(run_paths: RunPaths[FinetuneRecipe], index: int) -> dict[str, Any]:
    stage, has_gpu = run_paths.recipe.stages[index], torch.cuda.is_available()
    return {
        "output_dir": str(run_paths.get_stage_directory(index)),
        "learning_rate": stage.learning_rate,
        "num_train_epochs": stage.epochs,
        "max_steps": stage.steps or -1,
        "per_device_train_batch_size": stage.batch,
        "gradient_accumulation_steps": stage.accumulate,
        "lr_scheduler_type": stage.schedule,
        "warmup_steps": stage.warmup,
        "optim": "adamw_torch" if stage.optimizer == "muon" else stage.optimizer,  # Muon replaces it later.
        "adam_beta2": stage.beta2,
        "weight_decay": stage.weight_decay,
        "seed": run_paths.recipe.seed,
        "bf16": has_gpu,
        "activation_checkpointing": has_gpu,
        "dataloader_pin_memory": has_gpu,
        "logging_steps": 1 / _LOG_POINT_COUNT,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",  # `CheckpointCallback` decides when to save.
        "save_total_limit": 2,
        "report_to": "none",
    }


def _load_stage_model(run_paths: RunPaths[FinetuneRecipe], index: int, spec: TrainingSpec) -> Any:
    """Load the model for stage `index`.

    Call it after creating the trainer's arguments, which enable ZeRO-3's sharded loading.
    """
    lora, previous_weights = (
        run_paths.recipe.lora,
        str(run_paths.get_stage_weights_directory(index - 1)) if index else None,
    )
    if not lora:
        return spec.load_model(previous_weights or run_paths.initial_weights, dtype="float32")
    dtype = torch.bfloat16 if torch.cuda.is_available() else torch.float32
    quantization = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
    options: dict[str, Any] = {"quantization_config": quantization} if lora.quantized else {}
    base = spec.load_model(run_paths.initial_weights, dtype=dtype, **options)
    if lora.quantized:
        base = prepare_model_for_kbit_training(base, use_gradient_checkpointing=False)
    if previous_weights:
        return PeftModel.from_pretrained(base, previous_weights, is_trainable=True)
    adapter = LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=spec.get_lora_target_modules(base),
    )
    return get_peft_model(base, adapter)


if __name__ == "__main__":
    join_process_group()
    run = Path(sys.argv[1])
    _train_in_process(RunPaths(run, cast(FinetuneRecipe, load_saved_recipe(run))), int(sys.argv[2]))
    torch.distributed.destroy_process_group()

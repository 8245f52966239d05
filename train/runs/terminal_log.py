"""Print a Trainer's logs as sentences. `trainer_state.json` and `--report_to` get every value."""

from collections.abc import Mapping
from typing import Any

from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerState

# These say little without a plot. So do TRL's values that have a "/" in their name.
_UNSHOWN = {
    *("epoch", "grad_norm", "learning_rate", "num_tokens", "num_input_tokens_seen", "step_time"),
    *("entropy", "reward_std", "train_tokens_per_second", "train_runtime"),
}
_NAMES = {
    "frac_reward_zero_std": "share of tied groups",
    "rl2": "Rℓ2",
    "small_pairs": "near frames in order",
    **{name: name.upper() for name in ("kl", "mae", "srcc")},
    **{f"{name}_auc": f"{name} AUC" for name in ("success", "source")},
}


def use_readable_logs(trainer: Trainer) -> None:
    """Replace the callbacks that print each log as a dictionary."""
    trainer.remove_callback(PrinterCallback)
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(_Printer if trainer.args.disable_tqdm else _Bar)


def log_line(logs: Mapping[str, Any], step: int, steps: int) -> str:
    if "train_loss" in logs:
        return f"Trained for {tqdm.format_interval(logs['train_runtime'])}."
    values = {
        key.removeprefix("eval_"): value
        for key, value in logs.items()
        if key not in _UNSHOWN and "/" not in key and isinstance(value, int | float)
    }
    listed = ", ".join(f"{_NAMES.get(k, k.replace('_', ' '))} {v:.3g}" for k, v in values.items())
    when = f"Validation at step {step:,}" if "eval_error" in logs else f"Step {step:,} of {steps:,}"
    return f"{when}: {listed}."


class _Printer(PrinterCallback):
    def on_log(
        self, args: Any, state: TrainerState, control: Any, logs: Any = None, **_: Any
    ) -> None:
        if state.is_world_process_zero:
            tqdm.write(log_line(logs, state.global_step, state.max_steps))


class _Bar(_Printer, ProgressCallback):
    pass

# AutoEval-S with heads on Qwen3-VL-8B, with LoRA.
# Tested on a tiny model of this architecture, and not yet run on a GPU.
model: Qwen/Qwen3-VL-8B-Instruct
image_size: 448
lora_rank: 32
lora_alpha: 64

max_steps: 2000
max_epochs: 60
early_stopping_patience: 3
per_device_train_batch_size: 1
gradient_accumulation_steps: 4
learning_rate: 2e-4
lr_scheduler_type: cosine
warmup_steps: 0.05
activation_checkpointing: true
dataloader_num_workers: 8

logging_steps: 20
save_steps: 0.125
save_total_limit: 3
scored_frames: 8
max_scored_episodes: 200

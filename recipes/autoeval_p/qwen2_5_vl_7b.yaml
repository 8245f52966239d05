# AutoEval-P on Qwen2.5-VL-7B, with LoRA.
# Tested on a tiny model of this architecture, and not yet run on a GPU.
model: Qwen/Qwen2.5-VL-7B-Instruct
image_size: 448
lora_rank: 32
lora_alpha: 64
lr_scheduler_type: cosine
warmup_steps: 0.05
activation_checkpointing: true
dataloader_num_workers: 8
max_epochs: 40 # for each stage
early_stopping_patience: 2

sft_steps: 1000
sft_accumulation_steps: 4
sft_learning_rate: 2e-4

max_steps: 500
num_generations: 8
per_device_train_batch_size: 8
gradient_accumulation_steps: 4
learning_rate: 1e-5

logging_steps: 10
save_steps: 0.25
save_total_limit: 3
scored_frames: 4
max_scored_episodes: 200

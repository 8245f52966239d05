# The PRM on Qwen2.5-VL-3B, with LoRA.
# Tested on a tiny model of this architecture, and not yet run on a GPU.
model: Qwen/Qwen2.5-VL-3B-Instruct
image_size: 448
lora_rank: 32
lora_alpha: 64

augmentation_rate: 0.5
still_rate: 0.5
other_episode_rate: 0.5

max_steps: 2000
max_epochs: 100
early_stopping_patience: 3
per_device_train_batch_size: 1
gradient_accumulation_steps: 4
learning_rate: 1e-4
lr_scheduler_type: cosine
warmup_steps: 0.05
activation_checkpointing: true
dataloader_num_workers: 4

logging_steps: 20
save_steps: 0.125
save_total_limit: 3
max_scored_episodes: 200

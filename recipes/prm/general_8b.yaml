# A general judge: Qwen3-VL-8B with LoRA on a mixture of public sets, chosen and tested on tasks
# that it never trained on. Meant for one node of eight GPUs of 80 GB.
#
# NOT YET RUN. The weights, steps and learning rate are a starting point, and no figure exists.
model: Qwen/Qwen3-VL-8B-Instruct
image_size: 448
lora_rank: 64
lora_alpha: 128

data:
  - teetone/RoboReward # 45,072 training videos of real robots, with failures
  # You supply this file: records from tanhuajie2001/Robo-Dopamine-GRM-Dataset, which is gated, or
  # from Robo-Dopamine's scripts. docs/mixtures.md says how, and how to do without.
  - data/robo_dopamine/pairs.jsonl
  - lerobot/libero # simulated demonstrations of 40 tasks
data_weights: [0.5, 0.45, 0.05]

# RoboReward keeps its own splits. The shares apply to the other sources' tasks.
split_by: task
validation_share: 0.05
test_share: 0.05
wrong_task_rate: 0.25 # RoboReward brings negatives of its own
augmentation_rate: 0.5
still_rate: 0.25
other_episode_rate: 0.5

max_steps: 6000
max_epochs: 100
early_stopping_patience: 3
per_device_train_batch_size: 1
gradient_accumulation_steps: 4
learning_rate: 1e-4
lr_scheduler_type: cosine
warmup_steps: 0.03
activation_checkpointing: true
dataloader_num_workers: 4

logging_steps: 20
save_steps: 500
save_total_limit: 3
max_scored_episodes: 1000
scored_frames: 16

# The Eval-Actions paper's AutoEval-P on Qwen3-VL-4B: its inputs, its rewards and plain GRPO.
# Tested on a tiny model of this architecture, and not yet run on a GPU.
data: []  # give --data: this recipe does not train on the sample unasked
inputs: paper
key_frames: 8
tile_size: 2
score_weight: 0.32
success_weight: 0.24
source_weight: 0.24
format_weight: 0.2
scale_rewards: group
loss_type: grpo

# The paper has none of these.
use_causes: false
skip_ties: false
consistency_weight: 0
paraphrase_weight: 0
cut_rate: 0
wrong_task_rate: 0
use_wordings: false
joint_dropout: 0
camera_dropout: 0

# Ours, where the paper is silent. That includes the batch, which grows with the number of GPUs.
score_sigma: 1.5
beta: 0.04
max_cameras: 1
model: Qwen/Qwen3-VL-4B-Instruct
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

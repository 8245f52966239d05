labels:
outcomes:
columns:
score_scale:
cameras:
joints:
episodes:
fps:
flip:
swap_red_blue:
robopulse:
robopulse_rows: 54
eval_actions:
wordings:
scored_frames: 2
data:
- graded
data_weights: []
use_wordings: true
init_from:
validation_share: 0.15
test_share: 0.15
split_by: episode
split_seed: 0
hold_out_tasks: []
hold_out_robots: []
max_scored_episodes: 6
threads: 1
packing: true
attn_implementation:
zero3_gather:
image_size: 32
model: tiny/writer
revision:
max_cameras: 2
vision_layers: 4
language_layers: 2
lora_rank: 8
lora_alpha: 32.0
full_fine_tuning: false
vision_tuning: frozen
vision_tuned_blocks: 2
joint_units: auto
gripper_channels: []
key_frames: 1
tile_size: 2
use_images: true
use_kinematics: true
inputs: rich
connector_frames: 0
reasoning_tag: auto
answer_vocabulary: true
max_completion_length: 48
glance: false
motion_token: false
max_train_images: 3500
progress_end: 1.0
camera_dropout: 0.3
rewording_rate: 0.1
wrong_task_rate: 0.0
cut_rate: 0.0
joint_dropout: 0.15
stages: warmup
sft_steps: 120
warmup_episodes:
sft_learning_rate: 0.005
sft_batch_size: 4
sft_accumulation_steps: 1
num_generations: 4
temperature: 1.0
beta: 0.04
scale_rewards: none
loss_type: dapo
epsilon: 0.2
epsilon_high:
delta:
num_iterations: 1
importance_sampling_level: token
top_p: 1.0
top_k: 0
min_p:
mask_truncated_completions: false
top_entropy_quantile: 1.0
use_vllm: false
score_weight: 0.32
success_weight: 0.24
source_weight: 0.24
format_weight: 0.2
cause_weight: 0.2
consistency_weight: 0.2
paraphrase_weight: 1.0
score_sigma: 1.5
use_causes: true
skip_ties: true
wordings_per_episode: 2
generation_cache_gb:
lr_scheduler_type: cosine
warmup_steps: 0.05
max_steps: 80
per_device_train_batch_size: 32
learning_rate: 0.0001
logging_steps: 20.0
save_steps: 1000.0
bf16: false
disable_tqdm: true
